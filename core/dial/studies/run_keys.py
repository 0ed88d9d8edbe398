"""The key under which a sweep keeps a run: a digest of all that decides its text.

Keys are stored, so a field that a later dial adds must leave them alone while it is not set.
"""

import hashlib
from functools import lru_cache

from dial import jsonio
from dial.jsonio import Json
from dial.request.field import Scope
from dial.request.request import Request
from dial.sampling.sampler import Sampler


def request_key(model: Json, request: Request) -> str:
    """The part of a key that a case's samples share. `model` is `LoadOptions.identity()`."""
    writing = request.stated(Scope.WRITING)
    if request.system:
        writing["system"] = request.system_message
    if request.constraint:
        writing["constraint"] = request.constraint.grammar
    return _digest([model, request.content, sorted(writing.items())])


def run_key(request_key: str, sampler: Sampler, seed: int) -> str:
    """The whole key of one run. A greedy run is the same with any seed."""
    return f"{request_key} {_sampler_key(sampler)} {'greedy' if sampler.is_greedy else seed}"


@lru_cache(maxsize=1024)
def _sampler_key(sampler: Sampler) -> str:
    return _digest(sorted(sampler.to_json().items()))


def _digest(value: object) -> str:
    return hashlib.blake2b(jsonio.dumps(value).encode(), digest_size=12).hexdigest()
