"""Lets `dial generate` use a running server that has its model loaded, through a Unix socket.

This is the client's side, which imports little so that it starts quickly.
Each message is a line of JSON: the server's greeting, the request, an acceptance, and the steps.
"""

import hashlib
import json
import os
import socket
import stat
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, replace
from pathlib import Path

from dial.engine.loading import LoadOptions
from dial.engine.run import Candidate, Result, Step, Table
from dial.errors import DialError, InputError
from dial.jsonio import Json
from dial.request.request import Request
from dial.sampling.recommended import Recommended
from dial.sampling.sampler import Sampler
from dial.version import __version__

_TIMEOUT = 1.0  # seconds, for a server to show that it is alive and free


def folder() -> Path:
    return Path(tempfile.gettempdir(), f"dial-{os.getuid()}")


def address(loading: LoadOptions) -> Path | None:
    """The path of the socket for this model. None if there is no private folder for it.

    Its name is a hash of everything that affects the output, so only a matching server is found.
    """
    if not hasattr(os, "getuid"):  # Windows
        return None
    path = loading.path.resolve()
    name = loading.name if loading.name.startswith("ollama:") else ""
    found = path.stat()
    facts = replace(loading, name=name, path=path, repack=False), found.st_size, found.st_mtime_ns
    text = ascii((__version__, *facts, os.environ.get("SOURCE_DATE_EPOCH")))
    with suppress(FileNotFoundError):
        held = folder().lstat()
        if not stat.S_ISDIR(held.st_mode) or held.st_uid != os.getuid() or held.st_mode & 0o077:
            return None
        return folder() / hashlib.blake2b(text.encode(), digest_size=10).hexdigest()
    return None


@contextmanager
def connect(loading: LoadOptions) -> Iterator["Remote | None"]:
    """Connect to the server that has this model loaded. Yields None if none answers."""
    path = address(loading)
    if not path:
        yield None
        return
    with socket.socket(socket.AF_UNIX) as connection:
        remote = None
        with suppress(OSError, ValueError):
            connection.settimeout(_TIMEOUT)
            connection.connect(str(path))
            remote = Remote(connection, loading)
        try:
            yield remote
        finally:
            if remote:
                remote.close()


class Remote:
    """As much of an `Engine` as `generate` needs, for one request."""

    def __init__(self, connection: socket.socket, loading: LoadOptions) -> None:
        self.name, self._repack = loading.name, loading.repack
        self._connection = connection
        self._lines = connection.makefile("rb")
        self._greeting = self._receive()
        self.notes: list[str] = self._greeting["notes"]
        self.has_chat_template: bool = self._greeting["has_chat_template"]
        self.can_reason: bool = self._greeting["can_reason"]

    def recommended(self) -> Recommended:
        return Recommended(self._greeting["recommended"], self._greeting["unapplied"])

    def generate(self, request: Request, candidates: int | None) -> Iterator[Step] | None:
        """Send the request, and return its steps. None if the server will not take it at once.

        The caller then runs the request itself, which is also how a bad one gets its error.
        """
        if self._repack and self._greeting["skips_repacking"]:
            return None  # its weights would round differently, and so could write another text
        body = request.to_json() | {"prompt": request.content, "candidates": candidates}
        with suppress(OSError, ValueError):
            self._connection.sendall(line_of(body))
            if self._receive().get("accepted"):
                self._connection.settimeout(None)
                return self._steps(request)
        self.close()  # or the server might yet write it, for nobody
        return None

    def close(self) -> None:
        self._lines.close()
        self._connection.close()

    def _steps(self, request: Request) -> Iterator[Step]:
        while True:
            try:
                body = self._receive()
            except (OSError, ValueError) as error:
                raise DialError("the server ended in the middle of the answer.") from error
            if "error" in body:
                kind = InputError if body["input"] else DialError
                raise kind(body["error"])
            step = _step_from_json(body, request.sampler, self.name)
            yield step
            if step.result:
                return

    def _receive(self) -> Json:
        return dict(json.loads(self._lines.readline()))


def line_of(body: Json) -> bytes:
    return f"{json.dumps(body, default=list)}\n".encode()


def step_to_json(step: Step) -> Json:
    """A step as a message, without the sampler and the model, which the client knows."""
    body = asdict(step)
    if step.result:
        del body["result"]["sampler"], body["result"]["model"]
    return body


def _step_from_json(body: Json, sampler: Sampler, model: str) -> Step:
    if table := body["table"]:
        table |= {name: Candidate(**table[name]) for name in ("chosen", "favourite")}
        table["candidates"] = tuple(Candidate(**each) for each in table["candidates"])
        body["table"] = Table(**table)
    if result := body["result"]:
        body["result"] = Result(**result, sampler=sampler, model=model)
    return Step(**body)
