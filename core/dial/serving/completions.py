"""Parses a request body in OpenAI's protocol.

Fields that only a server has, such as `stream`, are taken out here. The rest go to the `Reader`,
as a case from a file does.
"""

import itertools
import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from dial import defaults
from dial.calibration.calibration import Calibration
from dial.errors import InputError
from dial.jsonio import Json
from dial.llama.vocabulary import Vocabulary
from dial.request import calibrated
from dial.request.case import Case
from dial.request.parsing import dial_name
from dial.request.reader import Reader
from dial.request.request import Request
from dial.sampling.seeds import fresh_seed
from dial.sampling.settings import RANGES_HINT, Settings, label
from dial.serving.prompts import SentPrompt, read_prompts

_MAX_LOGPROBS = 20
_THINKING_EFFORTS = ("low", "medium", "high", "xhigh", "max")
_EFFORTS = ("none", "minimal", *_THINKING_EFFORTS)
_MAX_SUSPECTS = 64  # fields that are tried alone, to find the one at fault
_ADDS_TO_PROMPT = ("system", "prefill", "tools", "template", "examples", "shots")
_LONE_SURROGATE = re.compile("[\ud800-\udfff]")


class FieldError(InputError):
    """A refusal that one field of a body caused. `param` is the client's name for it."""

    def __init__(self, message: str, param: str) -> None:
        super().__init__(message)
        self.param = param


@dataclass(frozen=True)
class CompletionRequest:
    """One call to /v1/chat/completions or, if not `chat`, to /v1/completions."""

    chat: bool
    requests: list[Request]
    """One for each prompt."""
    cases: dict[int, Json]
    """Those that belong in the log, by their index, as lines that `batch` reads."""
    samples: int
    stream: bool
    usage: bool
    """Whether a stream ends with the usage."""
    logprobs: int | None
    """How many of the likeliest tokens to list beside each; None for no logprobs at all."""
    prompts: list[SentPrompt]
    """Empty for a chat."""
    echo: bool
    """Whether each choice begins with its prompt."""
    writes: bool
    """False if `max_tokens` is 0."""


def read(body: object, chat: bool, base: Request, vocabulary: Vocabulary) -> CompletionRequest:
    """Parse and check a body. Its own settings win over the server's, which are in `base`."""
    if not isinstance(body, dict):
        raise InputError("the body must be a JSON object.")
    parse = partial(_read, chat=chat, base=base, vocabulary=vocabulary)
    try:
        return parse(body)
    except InputError as error:
        name = _field_at_fault(str(error), body, chat, parse)
        if name is None:
            raise
        raise FieldError(_in_clients_words(str(error), name), name) from error


def _field_at_fault(
    message: str, body: Json, chat: bool, parse: Callable[[Json], object]
) -> str | None:
    """The field that gets this refusal by itself, in a body that is otherwise sound."""
    sound = {"messages": [{"role": "user", "content": "?"}]} if chat else {"prompt": "?"}
    for name, value in itertools.islice((dict.fromkeys(sound) | body).items(), _MAX_SUSPECTS):
        try:
            parse(sound | {name: value})
        except InputError as error:
            if str(error) == message:
                return name
    return None


def _in_clients_words(message: str, name: str) -> str:
    """Where a message opens with dial's name for a field, put the name that the client used."""
    ours = "bias" if name == "logit_bias" else dial_name(name)
    subject, _, rest = message.partition(" ")
    if subject in (ours, label(ours)):
        message = f"{name} {rest}"
    return message.removesuffix(RANGES_HINT)


def _read(body: Json, chat: bool, base: Request, vocabulary: Vocabulary) -> CompletionRequest:
    if _LONE_SURROGATE.search(json.dumps(body, ensure_ascii=False)):
        raise InputError(
            "the body holds half of a character, as a text does that was cut in the middle of an "
            "emoji. Cut texts between whole characters."
        )
    fields = {name: value for name, value in body.items() if value is not None and name != "model"}
    samples = _pop_int(fields, "n", 1, defaults.MAX_ANSWERS) or 1
    stream = _pop_bool(fields, "stream")
    options = fields.pop("stream_options", {})
    if not isinstance(options, dict):
        raise InputError("stream_options must be an object.")
    logprobs = _pop_logprobs(fields, chat)
    echo = not chat and bool(fields.get("echo")) and _pop_bool(fields, "echo")
    writes = chat or not _pop_zero_limit(fields, echo)
    _translate(fields)
    prompts = [] if chat else read_prompts(fields.get("prompt"), vocabulary)
    cases = [fields] if chat else [{"raw": True} | fields | {"prompt": p.text} for p in prompts]
    if chat and not isinstance(fields.get("messages"), list):
        raise InputError('the request needs "messages", as a list.')
    if len(cases) * samples > defaults.MAX_ANSWERS:
        raise InputError(
            f"the request asks for more than the limit of {defaults.MAX_ANSWERS} answers. "
            'Send fewer prompts, or lower "n".'
        )
    base = base.but(seed=fresh_seed())
    if not chat:
        if base.calibration and (base.system or base.think):
            base = base.but(calibration=Calibration.void("it was calibrated as a chat"))
        base = base.without("system", "think")
    is_scored = echo and logprobs is not None
    if is_scored or any(prompt.ids for prompt in prompts):
        requests = _verbatim_requests(prompts, fields, base)
    else:
        requests = _requests(cases, base)
    logged = _logged(cases, prompts) if writes and not is_scored else {}
    usage = _pop_bool(options, "include_usage")
    return CompletionRequest(
        chat, requests, logged, samples, stream, usage, logprobs, prompts, echo, writes
    )


def _requests(cases: list[Json], base: Request) -> list[Request]:
    return [_request(case, base) for case in Reader([base], strict=True).from_all(cases)]


def _verbatim_requests(prompts: list[SentPrompt], fields: Json, base: Request) -> list[Request]:
    """Make requests in which nothing is added to the prompts, whatever the server's settings."""
    if base.calibration:
        base = base.but(calibration=Calibration.void("the prompt is token ids, or is scored"))
    # A stand-in for the prompts goes to the `Reader`, which would refuse one that is white space.
    stand_in = {"raw": True} | fields | {"prompt": "?"}
    (request,) = _requests([stand_in], base.without(*_ADDS_TO_PROMPT))
    added = [name for name in _ADDS_TO_PROMPT if getattr(request, name)]
    if added or not request.raw:
        what = f"`{added[0]}`" if added else "`raw` false"
        raise InputError(
            f"{what} would change the prompt, so it cannot go with token ids, or with echo and "
            "logprobs."
        )
    if not all(prompt.text or prompt.ids for prompt in prompts):
        raise InputError("the `prompt` is empty.")
    return [request.but(prompt=prompt.text) for prompt in prompts]


def _logged(cases: list[Json], prompts: list[SentPrompt]) -> dict[int, Json]:
    """Number the cases, and leave out those whose token ids spell no usable prompt."""
    unusable = {index for index, each in enumerate(prompts) if each.ids and not each.suits_a_case}
    return {index: case for index, case in enumerate(cases) if index not in unusable}


def _request(case: Case, base: Request) -> Request:
    """The whole request. If the client changed what was calibrated, its answer is flagged."""
    request = case.merged(base)
    if "\0" in request.question:
        raise InputError("the prompt holds a NUL character. Send text, and not binary data.")
    if not isinstance(request.prompt, str) and request.prompt[-1]["role"] == "assistant":
        raise InputError(
            "the messages end with the assistant's. End them with the user's or a tool's, and "
            'send the text as "prefill" if the model should go on from it.'
        )
    changed = calibrated.changes_by(case, base)
    if not changed:
        return request
    reason = f"the request changes what was calibrated: {', '.join(changed)}"
    return request.but(calibration=Calibration.void(reason))


def _pop_zero_limit(fields: Json, echo: bool) -> bool:
    """Take out a `max_tokens` of 0, which the `Reader` would refuse. True if there was one."""
    limit = fields.get("max_tokens")
    if type(limit) is not int or limit != 0:
        return False
    if not echo:
        raise InputError("max_tokens may be 0 only if echo is true.")
    del fields["max_tokens"]
    return True


def _pop_logprobs(fields: Json, chat: bool) -> int | None:
    if not chat:
        return _pop_int(fields, "logprobs", 0, _MAX_LOGPROBS)
    wanted = _pop_bool(fields, "logprobs")
    most = _pop_int(fields, "top_logprobs", 0, _MAX_LOGPROBS)
    if most and not wanted:
        raise InputError("top_logprobs needs logprobs to be true.")
    return (most or 0) if wanted else None


def _translate(fields: Json) -> None:
    """Rewrite, in dial's terms, the protocol's fields and values that the `Reader` would refuse.

    A file of cases may not hold such things as token ids, since they suit one model only.
    """
    if amounts := fields.pop("logit_bias", None):
        if not isinstance(amounts, dict) or not all(map(_is_token_id, amounts)):
            raise InputError("logit_bias must map token ids to numbers.")
        own = Settings(bias=fields.get("bias", ())).bias
        fields["bias"] = [*dict(own).items(), *((int(key), x) for key, x in amounts.items())]
    effort = fields.pop("reasoning_effort", None)
    if effort is not None:
        if effort not in _EFFORTS:
            raise InputError(f"reasoning_effort must be one of {', '.join(_EFFORTS)}.")
        fields.setdefault("think", effort in _THINKING_EFFORTS)
    has_penalty = fields.get("frequency_penalty") or fields.get("presence_penalty")
    if has_penalty and "penalty_window" not in map(dial_name, fields):
        fields.setdefault("penalty_scope", "answer")
    seed = fields.get("seed")
    if type(seed) is int and seed < -1:
        fields["seed"] = seed % 2**64
    if fields.get("stop") == "":
        del fields["stop"]


def _is_token_id(key: str) -> bool:
    return key.isdecimal() and len(key) < 10


def _pop_int(fields: Json, name: str, least: int, most: int) -> int | None:
    value: Any = fields.pop(name, None)
    if value is not None and (type(value) is not int or not least <= value <= most):
        raise InputError(f"{name} must be a whole number from {least} to {most}.")
    return None if value is None else int(value)


def _pop_bool(fields: Json, name: str) -> bool:
    value = fields.pop(name, False)
    if not isinstance(value, bool | None):
        raise InputError(f"{name} must be true or false.")
    return bool(value)
