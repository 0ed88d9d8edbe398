"""A chat: its messages, its settings, and its file."""

from __future__ import annotations

from collections.abc import Generator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

from dial import jsonio
from dial.engine.run import Result, Step
from dial.engine.runner import steps
from dial.errors import InputError
from dial.interactive import saved_model
from dial.request.request import Request
from dial.text.messages import Message, checked_messages
from dial.text.prompt import Prompt

if TYPE_CHECKING:
    from dial.engine.engine import Engine

KIND, _VERSION = "dial-chat", 1


@dataclass
class Conversation:
    """A chat's history. Call `attach` before asking anything."""

    request: Request
    """The settings for the next answer. The seed goes up by one with each answer."""
    messages: list[Message] = field(default_factory=list)
    _last_turn: tuple[Prompt, list[int]] | None = None
    """The last prompt and its answer's tokens, whose KV cache the next turn reuses."""
    _unanswered: list[Message] | None = None
    """The messages that were last sent, if they got no answer. They are not in the history."""

    def attach(self, engine: Engine) -> None:
        if not engine.chat_template:
            raise InputError(
                f"{engine.loading.name} has no chat template; `chat_template` gives one."
            )
        engine.check_sampler(self.request.sampler)
        self.request = saved_model.naming(self.request.completed(), engine.loading)
        self._engine = engine

    def ask(self, text: str, candidates: int | None = None) -> Generator[Step, None, None]:
        return self._answer([*self.messages, {"role": "user", "content": text}], candidates)

    def retry(self, candidates: int | None = None) -> Generator[Step, None, None]:
        asked = self._unanswered or self.messages[:-1]
        if not asked:
            raise InputError("there is no answer to retry.")
        return self._answer(asked, candidates)

    def undo(self) -> None:
        """Take back the last message, and its answer if it has one."""
        unanswered = self._unanswered or []
        self._unanswered = None
        if len(unanswered) > len(self.messages):
            return
        if not self.messages:
            raise InputError("there is nothing to undo.")
        del self.messages[-2:]

    def _answer(
        self, messages: list[Message], candidates: int | None
    ) -> Generator[Step, None, None]:
        """Stream an answer, and add it to the history, even if it is stopped midway.

        If the model never gets as far as its answer, the history stays as it was.
        """
        messages = checked_messages(messages)
        run = self.request.but(prompt=messages).run(self._engine)
        if self._last_turn:
            run = replace(run, prompt=run.prompt.following(*self._last_turn))
        text, written = "", []
        result = None
        try:
            for step in steps(self._engine.scheduler(candidates), [run]):
                text += step.text
                written.append(step.id)
                result = step.result
                yield step
        finally:
            if written:
                self._last_turn = run.prompt, written
                self.request = self.request.but(seed=run.seed + 1)
                self._unanswered = messages
                if text or _chose_silence(result):
                    self._unanswered = None
                    self.messages = [*messages, {"role": "assistant", "content": text}]

    def save(self, path: Path) -> None:
        body = saved_model.to_json(self.request) | self.request.to_json()
        body["messages"] = self.messages
        jsonio.save(path, KIND, _VERSION, body)

    @staticmethod
    def open(path: Path) -> Conversation:
        with jsonio.opened(path, KIND, _VERSION) as body:
            messages = checked_messages(body["messages"]) if body["messages"] != [] else []
            request = Request.from_json(body).but(**saved_model.from_json(body))
            return Conversation(request, messages)


def _chose_silence(result: Result | None) -> bool:
    """Whether a run with no text was the model's whole answer, and not one that never began."""
    return result is not None and result.finish in ("end", "stop") and not result.reasoning
