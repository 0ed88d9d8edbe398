"""A chat: its messages, its settings, and its file."""

from __future__ import annotations

from collections.abc import Generator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

from dial import jsonio
from dial.engine.messages import checked_messages
from dial.engine.run import Step
from dial.errors import InputError
from dial.sampling.sampler import Sampler
from dial.studies.recipe import Recipe

if TYPE_CHECKING:
    from dial.engine.messages import Message
    from dial.engine.model import Model
    from dial.engine.prompt import Prompt

KIND, _VERSION = "dial-chat", 1


@dataclass
class Conversation:
    model_name: str
    sampler: Sampler
    recipe: Recipe
    """Its seed is the next answer's: each answer takes the one after the last."""
    messages: list[Message] = field(default_factory=list)
    _read: tuple[Prompt, list[int]] | None = None

    def ask(
        self, model: Model, text: str, candidates: int | None = None
    ) -> Generator[Step, None, None]:
        return self._answer(model, [*self.messages, {"role": "user", "content": text}], candidates)

    def retry(self, model: Model, candidates: int | None = None) -> Generator[Step, None, None]:
        if not self.messages:
            raise InputError("there is no answer to retry.")
        return self._answer(model, self.messages[:-1], candidates)

    def undo(self) -> None:
        if not self.messages:
            raise InputError("there is nothing to undo.")
        del self.messages[-2:]

    def _answer(
        self, model: Model, messages: list[Message], candidates: int | None
    ) -> Generator[Step, None, None]:
        """An answer that is stopped midway is kept as far as it got."""
        prompt = self.recipe.prompt(model, messages)
        prompt = prompt.following(*self._read) if self._read else prompt
        run = self.recipe.run(prompt, self.sampler)
        text, written = "", []
        try:
            for step in model.steps([run], candidates):
                text += step.text
                written.append(step.id)
                yield step
        finally:
            if written:
                self._read = prompt, written
                self.messages = [*messages, {"role": "assistant", "content": text}]
                self.recipe = replace(self.recipe, seed=run.seed + 1)

    def save(self, path: Path) -> None:
        body = {
            "model": self.model_name,
            "settings": self.sampler.to_json(),
            **self.recipe.to_json(),
            "messages": self.messages,
        }
        jsonio.save(path, KIND, _VERSION, body)

    @staticmethod
    def open(path: Path) -> Conversation:
        with jsonio.opened(path, KIND, _VERSION) as body:
            messages = checked_messages(body["messages"]) if body["messages"] != [] else []
            sampler = Sampler(**body["settings"])
            return Conversation(str(body["model"]), sampler, Recipe.from_json(body), messages)
