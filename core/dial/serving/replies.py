"""Builds the responses of OpenAI's protocol from steps and errors."""

import codecs
import math
import re
import secrets
import time
from collections.abc import Iterator, Sequence

from dial import jsonio
from dial.engine.run import Candidate, Result, Step
from dial.errors import Busy, ContextFull, DialError, InputError, Stopping, respelled
from dial.jsonio import Json
from dial.llama.vocabulary import Vocabulary
from dial.request.field import Scope
from dial.request.request import names_in
from dial.sampling.settings import label
from dial.serving.completions import CompletionRequest, FieldError
from dial.serving.echo import MIN_LOGPROB, prompt_logprobs
from dial.serving.job import Echo
from dial.serving.speller import Spelled, Speller

NO_RESPONSES_API = (
    "dial does not serve the Responses API. Use /v1/chat/completions: in OpenAI's client, call "
    "client.chat.completions.create; in LangChain, give ChatOpenAI use_responses_api=False; in "
    'pydantic-ai, use OpenAIChatModel or the prefix "openai-chat:"; in instructor, give '
    "mode=instructor.Mode.TOOLS; in LiteLLM, call litellm.completion."
)
"""The message of the 404 for /v1/responses."""


class SchemaViolation(DialError):
    """A finished answer broke a part of its schema that no grammar can enforce."""


_ERRORS = (
    (ContextFull, 400, "context_length_exceeded"),
    (InputError, 400, None),
    (Busy, 429, "rate_limit_exceeded"),
    (Stopping, 503, None),
    (SchemaViolation, 500, "schema_violation"),
    (DialError, 500, None),
)
# An error names a field as a client sends it, or as an option if only the server can set it.
_CLIENT_FIELDS = names_in(Scope.RUN, Scope.WRITING)
_SPELLINGS = {name: f'"{name}"' for name in _CLIENT_FIELDS}
_SPELLINGS |= {name: f"the server's --{label(name)}" for name in names_in(Scope.MODEL)}


def error_body(
    status: int, message: str, code: str | None = None, param: str | None = None
) -> Json:
    kind = "server_error" if status >= 500 else "invalid_request_error"
    return {"error": {"message": message, "type": kind, "param": param, "code": code}}


def status_and_body(error: DialError) -> tuple[int, Json]:
    status, code = next((status, code) for kind, status, code in _ERRORS if isinstance(error, kind))
    cause, *advice = re.split(r"(?<=\.) ", str(error))
    usable = [each for each in advice if set(_fields_in(each)) <= _SPELLINGS.keys()]
    message = respelled(" ".join([cause, *usable]), _SPELLINGS)
    param = next((name for name in _fields_in(cause) if name in _CLIENT_FIELDS), None)
    if isinstance(error, FieldError):
        param = error.param
    return status, error_body(status, message, code, param)


def _fields_in(message: str) -> list[str]:
    """The fields that a message names. Advice about one that a client cannot send is left out."""
    return re.findall(r"`([a-z_]+)`", message)


class Reply:
    """The response to one request, built from the steps of its runs.

    To stream it, pass each step to `chunks`. Otherwise pass each to `add`, then call `whole`.
    An `Echo` goes in the same way to `echo_chunks` or `add_echo`, before its prompt's steps.
    """

    def __init__(self, request: CompletionRequest, model: str, vocabulary: Vocabulary) -> None:
        self._request, self._vocabulary = request, vocabulary
        prefix = "chatcmpl" if request.chat else "cmpl"
        self.id = f"{prefix}-{secrets.token_hex(12)}"
        self._head = {"id": self.id, "created": int(time.time()), "model": model}
        self._head["seed"] = request.requests[0].seed
        runs = [each for each in request.requests for _ in range(request.samples)]
        self._results: dict[int, Result] = {}
        self._echoes: dict[int, Echo] = {}
        # A client that scores a prompt cuts off as many tokens as it asked for, so list them all.
        self._spellers = [Speller(each.stop, keeps_silent=request.echo) for each in runs]
        self._spelled: list[list[Spelled]] = [[] for _ in runs]  # tokens that are not yet sent
        self._lengths = [0 for _ in runs]  # of each run's words so far
        self._offsets = [len(each.prompt) for each in runs]  # each run's next `text_offset`
        self._decoders = [codecs.getincrementaldecoder("utf-8")("replace") for _ in runs]

    @property
    def candidates(self) -> int | None:
        """How many candidates each step's table needs; None if no logprobs are wanted.

        Up to half of a table may be less likely tokens that truncation kept, so it is doubled.
        """
        return None if self._request.logprobs is None else 2 * self._request.logprobs

    @property
    def finished(self) -> bool:
        if not self._request.writes:
            return len(self._echoes) == len(self._request.prompts)
        return len(self._results) == len(self._spellers)

    def add_echo(self, echo: Echo) -> None:
        self._echoes[echo.index] = echo

    def add(self, step: Step) -> str:
        """Take in a step, and return the words that it adds. An invalid answer raises an error."""
        words = step.text
        if result := step.result:
            if result.violation:
                raise SchemaViolation(
                    f"the model's answer does not fit its schema: {result.violation}. "
                    "Try again, and state that rule in the prompt."
                )
            self._results[step.run] = result
            if result.tool_calls:
                words = result.words[self._lengths[step.run] :]
        self._lengths[step.run] += len(words)
        if self._request.logprobs is not None:
            is_label = step.id >= self._vocabulary.size
            token = step.piece.encode() if is_label else self._vocabulary.text(step.id)
            self._spelled[step.run] += self._spellers[step.run].add(step, token, words)
        return words

    def whole(self) -> Json:
        echoes = [self._echoes[index] for index in sorted(self._echoes)]
        openings = [choice for echo in echoes for choice in self._echoed_choices(echo)]
        if not self._request.writes:
            return self._envelope("text_completion", openings) | {"usage": self._usage()}
        choices = []
        for index, result in sorted(self._results.items()):
            content: Json = {"text": result.text}
            if self._request.chat:
                content = {"message": _message(result)}
            choice = self._choice(index, content, result, with_logprobs=True)
            choices.append(_joined(openings[index], choice) if openings else choice)
        return self._envelope("chat.completion", choices) | {
            "usage": self._usage(),
            **self._results[0].trust,
        }

    def echo_chunks(self, echo: Echo) -> Iterator[Json]:
        """The chunks for one prompt: the whole of it, for each of its choices."""
        self.add_echo(echo)
        yield from map(self._chunk, self._echoed_choices(echo))
        yield from self._usage_chunks()

    def chunks(self, step: Step) -> Iterator[Json]:
        """The chunks for one step. Calls are sent last and whole, so that each of them parses."""
        words = self.add(step)
        chat = self._request.chat
        index = step.run
        content: Json
        if chat and not step.position:
            yield self._chunk(self._choice(index, {"delta": {"role": "assistant", "content": ""}}))
        if words or step.reasoning or self._spelled[index]:
            content = {"delta": _delta(words, step.reasoning)} if chat else {"text": words}
            yield self._chunk(self._choice(index, content, with_logprobs=True))
        if step.result:
            for number, call in enumerate(_tool_calls(step.result)):
                content = {"delta": {"tool_calls": [{"index": number, **call}]}}
                yield self._chunk(self._choice(index, content))
            content = {"delta": {}} if chat else {"text": ""}
            yield self._chunk(self._choice(index, content, step.result)) | step.result.trust
        yield from self._usage_chunks()

    def _usage_chunks(self) -> Iterator[Json]:
        if self.finished and self._request.usage:
            yield self._chunk() | {"usage": self._usage()}

    def _echoed_choices(self, echo: Echo) -> list[Json]:
        """The choices of one prompt, with that prompt as their text."""
        request = self._request
        prompt = request.prompts[echo.index]
        choice: Json = {"text": prompt.text, "logprobs": None}
        if request.logprobs is not None:
            choice["logprobs"] = prompt_logprobs(prompt, echo, self._vocabulary)
        choice["finish_reason"] = None if request.writes else "length"
        first = echo.index * request.samples
        return [{"index": index} | choice for index in range(first, first + request.samples)]

    def _chunk(self, *choices: Json) -> Json:
        usage = {"usage": None} if self._request.usage else {}
        return self._envelope("chat.completion.chunk", choices) | usage

    def _envelope(self, kind: str, choices: Sequence[Json]) -> Json:
        kind = kind if self._request.chat else "text_completion"
        return {**self._head, "object": kind, "choices": choices}

    def _choice(
        self, index: int, content: Json, result: Result | None = None, with_logprobs: bool = False
    ) -> Json:
        reason = _finish_reason(result) if result else None
        logprobs = None
        if with_logprobs and self._request.logprobs is not None:
            logprobs = self._logprobs(index)
        choice = {"index": index, **content, "logprobs": logprobs, "finish_reason": reason}
        return choice | (result.trust if result else {})

    def _usage(self) -> Json:
        """The token counts. A prompt counts once, however many samples it has."""
        firsts = [each for run, each in self._results.items() if run % self._request.samples == 0]
        prompt = sum(each.prompt_tokens for each in firsts)
        if not self._request.writes:
            prompt = sum(len(each.tokens) for each in self._echoes.values())
        completion = sum(len(each.ids) for each in self._results.values())
        total = prompt + completion
        return {"prompt_tokens": prompt, "completion_tokens": completion, "total_tokens": total}

    def _logprobs(self, index: int) -> Json:
        """The logprobs of the tokens that a run has settled since this was last called."""
        entries: list[Json] = []
        offsets = []
        for spelled in self._spelled[index]:
            table = spelled.step.table
            assert table
            likeliest = sorted(table.candidates, key=lambda each: -each.logit)
            top = [*map(self._entry, likeliest[: self._request.logprobs])]
            token = spelled.data.decode(errors="backslashreplace") or spelled.step.piece
            chosen = self._entry(table.chosen) | {"token": token, "bytes": list(spelled.data)}
            entries.append(chosen | {"top_logprobs": top})
            offsets.append(self._offsets[index])
            self._offsets[index] += len(self._decoders[index].decode(spelled.data))
        self._spelled[index] = []
        if self._request.chat:
            return {"content": entries, "refusal": None}
        return {
            "tokens": [each["token"] for each in entries],
            "token_logprobs": [each["logprob"] for each in entries],
            "top_logprobs": [
                {one["token"]: one["logprob"] for one in (*each["top_logprobs"], each)}
                for each in entries
            ],
            "text_offset": offsets,
        }

    def _entry(self, token: Candidate) -> Json:
        is_label = token.id >= self._vocabulary.size
        data = token.piece.encode() if is_label else self._vocabulary.spelling(token.id)
        logprob = math.log(token.p_model) if token.p_model else MIN_LOGPROB
        return {"token": token.piece, "logprob": logprob, "bytes": list(data)}


def _joined(opening: Json, choice: Json) -> Json:
    """Put an echoed prompt's text and logprobs before those of a choice."""
    joined = choice | {"text": opening["text"] + choice["text"]}
    if lists := opening["logprobs"]:
        joined["logprobs"] = {name: lists[name] + choice["logprobs"][name] for name in lists}
    return joined


def _finish_reason(result: Result) -> str:
    if result.cut_short:
        return "length"
    return "tool_calls" if result.tool_calls else "stop"


def _message(result: Result) -> Json:
    message: Json = {"role": "assistant", "content": "", "refusal": None}
    if result.tool_calls:
        message |= {"content": None, "tool_calls": _tool_calls(result)}
    return message | _delta(result.words, result.reasoning)


def _tool_calls(result: Result) -> list[Json]:
    """A result's calls, each with a new id, and with its arguments as text."""
    return [
        {
            "id": f"call_{secrets.token_hex(12)}",
            "type": "function",
            "function": {"name": call["name"], "arguments": jsonio.dumps(call["arguments"])},
        }
        for call in result.tool_calls or ()
    ]


def _delta(text: str, reasoning: str | None) -> Json:
    fields = {"content": text, "reasoning_content": reasoning}
    return {name: value for name, value in fields.items() if value}
