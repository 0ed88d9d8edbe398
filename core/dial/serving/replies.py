"""Builds the responses of OpenAI's protocol from steps and errors."""

import math
import secrets
import time
from collections.abc import Iterator, Sequence

from dial.engine.run import Candidate, Result, Step
from dial.errors import Busy, ContextFull, DialError, InputError, Stopping, respelled
from dial.jsonio import Json
from dial.llama.vocabulary import Vocabulary
from dial.request.field import Scope
from dial.request.request import names_in
from dial.sampling.settings import label
from dial.serving.completions import CompletionRequest

_MIN_LOGPROB = -9999.0  # the protocol's logprob for a token too unlikely to tell
_ERRORS = (
    (ContextFull, 400, "context_length_exceeded"),
    (InputError, 400, None),
    (Busy, 429, "rate_limit_exceeded"),
    (Stopping, 503, None),
    (DialError, 500, None),
)
# An error names a field as a client sends it, or as an option if only the server can set it.
_SPELLINGS = {name: f'"{name}"' for name in names_in(Scope.RUN, Scope.WRITING)}
_SPELLINGS |= {name: f"the server's --{label(name)}" for name in names_in(Scope.MODEL)}


def error_body(status: int, message: str, code: str | None = None) -> Json:
    kind = "server_error" if status >= 500 else "invalid_request_error"
    return {"error": {"message": message, "type": kind, "param": None, "code": code}}


def status_and_body(error: DialError) -> tuple[int, Json]:
    status, code = next((status, code) for kind, status, code in _ERRORS if isinstance(error, kind))
    return status, error_body(status, respelled(str(error), _SPELLINGS), code)


class Reply:
    """The response to one request, built from the steps of its runs.

    To stream it, pass each step to `chunks`. Otherwise pass each to `add`, then call `whole`.
    """

    def __init__(self, request: CompletionRequest, model: str, vocabulary: Vocabulary) -> None:
        self._request, self._vocabulary = request, vocabulary
        prefix = "chatcmpl" if request.chat else "cmpl"
        self.id = f"{prefix}-{secrets.token_hex(12)}"
        self._head = {"id": self.id, "created": int(time.time()), "model": model}
        self._head["seed"] = request.requests[0].seed
        prompts = [each.prompt for each in request.requests for _ in range(request.samples)]
        self._results: dict[int, Result] = {}
        self._steps: list[list[Step]] = [[] for _ in prompts]
        self._offsets = [len(prompt) for prompt in prompts]  # each run's next `text_offset`

    @property
    def candidates(self) -> int | None:
        """How many candidates each step's table needs; None if no logprobs are wanted.

        Up to half of a table may be less likely tokens that truncation kept, so it is doubled.
        """
        return None if self._request.logprobs is None else 2 * self._request.logprobs

    @property
    def finished(self) -> bool:
        return len(self._results) == len(self._steps)

    def add(self, step: Step) -> None:
        if not self._request.stream:
            self._steps[step.run].append(step)
        if step.result:
            self._results[step.run] = step.result

    def whole(self) -> Json:
        choices = []
        for index, result in sorted(self._results.items()):
            content: Json = {"text": result.text}
            if self._request.chat:
                message = {"content": ""} | _delta(result.text, result.reasoning)
                content = {"message": message | {"role": "assistant", "refusal": None}}
            choices.append(self._choice(index, content, self._steps[index], result))
        return self._envelope("chat.completion", choices) | {
            "usage": self._usage(),
            **self._results[0].trust,
        }

    def chunks(self, step: Step) -> Iterator[Json]:
        self.add(step)
        chat = self._request.chat
        index = step.run
        content: Json
        if chat and not step.position:
            yield self._chunk(self._choice(index, {"delta": {"role": "assistant", "content": ""}}))
        if step.text or step.reasoning or self._with_logprobs([step]):
            content = {"delta": _delta(step.text, step.reasoning)} if chat else {"text": step.text}
            yield self._chunk(self._choice(index, content, [step]))
        if step.result:
            content = {"delta": {}} if chat else {"text": ""}
            yield self._chunk(self._choice(index, content, result=step.result)) | step.result.trust
        if self.finished and self._request.usage:
            yield self._chunk() | {"usage": self._usage()}

    def _chunk(self, *choices: Json) -> Json:
        usage = {"usage": None} if self._request.usage else {}
        return self._envelope("chat.completion.chunk", choices) | usage

    def _envelope(self, kind: str, choices: Sequence[Json]) -> Json:
        kind = kind if self._request.chat else "text_completion"
        return {**self._head, "object": kind, "choices": choices}

    def _choice(
        self, index: int, content: Json, steps: Sequence[Step] = (), result: Result | None = None
    ) -> Json:
        reason = None
        if result:
            reason = "length" if result.cut_short else "stop"
        logprobs = self._logprobs(steps) if steps and self._request.logprobs is not None else None
        choice = {"index": index, **content, "logprobs": logprobs, "finish_reason": reason}
        return choice | (result.trust if result else {})

    def _usage(self) -> Json:
        """The token counts. A prompt counts once, however many samples it has."""
        firsts = [each for run, each in self._results.items() if run % self._request.samples == 0]
        prompt = sum(each.prompt_tokens for each in firsts)
        completion = sum(len(each.ids) for each in self._results.values())
        total = prompt + completion
        return {"prompt_tokens": prompt, "completion_tokens": completion, "total_tokens": total}

    def _with_logprobs(self, steps: Sequence[Step]) -> list[Step]:
        """The steps that get a logprob: the answer's, without one that only ends or stops it."""
        if self._request.logprobs is None:
            return []
        return [each for each in steps if not each.reasoning and not self._only_ends(each)]

    def _only_ends(self, step: Step) -> bool:
        if step.result and step.result.finish == "stop":
            return not step.text
        return step.id < self._vocabulary.size and self._vocabulary.is_end(step.id)

    def _logprobs(self, steps: Sequence[Step]) -> Json:
        entries: list[Json] = []
        offsets = []
        for step in self._with_logprobs(steps):
            assert step.table
            likeliest = sorted(step.table.candidates, key=lambda each: -each.logit)
            top = [*map(self._entry, likeliest[: self._request.logprobs])]
            entries.append(self._entry(step.table.chosen) | {"top_logprobs": top})
            offsets.append(self._offsets[step.run])
            self._offsets[step.run] += len(bytes(entries[-1]["bytes"]).decode(errors="ignore"))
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
        logprob = math.log(token.p_model) if token.p_model else _MIN_LOGPROB
        return {"token": token.piece, "logprob": logprob, "bytes": list(data)}


def _delta(text: str, reasoning: str | None) -> Json:
    fields = {"content": text, "reasoning_content": reasoning}
    return {name: value for name, value in fields.items() if value}
