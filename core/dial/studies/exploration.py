"""A tree of texts that grew from one prompt, a place in it, and its file."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

from dial import jsonio
from dial.engine.run import Run, Step
from dial.errors import InputError
from dial.jsonio import Json
from dial.sampling.sampler import Sampler
from dial.studies.recipe import Recipe

if TYPE_CHECKING:
    from dial.engine.model import Model
    from dial.engine.prompt import Prompt
    from dial.engine.row import Row
    from dial.engine.writer import Writer

KIND, _VERSION = "dial-explore", 1


@dataclass(eq=False)
class Node:
    parent: Node | None = field(repr=False)
    id: int = -1
    piece: str = ""
    text: str = ""
    reasoning: str = ""
    surprise: float | None = None
    """None for words that the user typed."""
    finish: str | None = None
    children: list[Node] = field(default_factory=list, repr=False)
    onward: Node | None = field(default=None, repr=False)
    """The child that was visited last."""


_SAVED = ("id", "piece", "text", "reasoning", "surprise", "finish")


class Exploration:
    def __init__(self, model_name: str, content: str, sampler: Sampler, recipe: Recipe) -> None:
        self.model_name = model_name
        self.content = content
        self.sampler = sampler
        self.recipe = recipe
        self.nodes = [Node(None)]
        self.path: list[Node] = []
        """From the first token to the cursor."""

    def attach(self, model: Model) -> Prompt:
        """Make ready to write with this model, which must spell the tree's tokens the same."""
        size, piece = model.vocabulary.size, model.vocabulary.piece
        if any(not 0 <= n.id < size or piece(n.id) != n.piece for n in self.nodes[1:]):
            raise InputError(f"this tree was written by {self.model_name}, whose tokens differ.")
        self.model, self.model_name = model, model.lasting_name
        self.prompt = self.recipe.prompt(model, self.content)
        room = min(self.recipe.max_tokens, model.context - len(self.prompt.tokens))
        depths = {self.nodes[0]: 0}
        for node in self.nodes:  # a tree may be opened with more room than it was saved with
            if node.parent:
                depths[node] = depths[node.parent] + 1
                if node.finish in ("length", "context") and depths[node] < room:
                    node.finish = None
        return self.prompt

    @property
    def cursor(self) -> Node:
        return self.path[-1] if self.path else self.nodes[0]

    @property
    def text(self) -> str:
        stream = self._writer().stream
        if not self.cursor.finish:
            stream.finish()
        return stream.text

    def ahead(self) -> Iterator[Node]:
        node = self.cursor
        while node.onward:
            yield (node := node.onward)

    def run(self) -> Run:
        """The run that goes on from the cursor."""
        written = tuple(node.id for node in self.path)
        return replace(self.recipe.run(self.prompt, self.sampler), written=written)

    def _writer(self) -> Writer:
        from dial.engine.writer import Writer

        return Writer(self.model, self.run())

    def preview(self, row: Row, candidates: int | None, token: int | None = None) -> Step:
        """The step that would come next, given the logits at the cursor. It needs no decode."""
        return self._writer().step(row, candidates, token)

    def follow(self, step: Step) -> None:
        finish = step.result.finish if step.result else None
        self._enter(
            Node(self.cursor, step.id, step.piece, step.text, step.reasoning, step.surprise, finish)
        )

    def type(self, words: str) -> None:
        if self.recipe.constraint:
            raise InputError("typed words could break the constraint; pick a candidate instead.")
        writer, vocabulary = self._writer(), self.model.vocabulary
        tokens = vocabulary.continuation(words)
        if len(tokens) > writer.room:
            raise InputError(f"that is {len(tokens)} tokens, and there is room for {writer.room}.")
        for token in tokens:
            if not writer.finish:
                reasoning, text = writer.take(token)
                piece = vocabulary.piece(token)
                self._enter(Node(self.cursor, token, piece, text, reasoning, None, writer.finish))

    def _enter(self, new: Node) -> None:
        cursor = self.cursor
        cursor.onward = next((child for child in cursor.children if child.id == new.id), new)
        if cursor.onward is new:
            cursor.children.append(new)
            self.nodes.append(new)
        self.path.append(cursor.onward)

    def move(self, tokens: int) -> None:
        """Walk back, or forward along the branch that was visited last."""
        if tokens < 0:
            del self.path[tokens:]
        else:
            self.path += list(self.ahead())[:tokens]

    def next_branch(self) -> None:
        """Go back to the nearest fork, if need be, and turn to its next branch."""
        nodes = [self.nodes[0], *self.path]
        forks = [depth for depth, node in enumerate(nodes) if len(node.children) > 1]
        if forks:
            fork = nodes[forks[-1]]
            del self.path[forks[-1] :]
            turn = fork.children.index(fork.onward) + 1 if fork.onward else 0
            fork.onward = fork.children[turn % len(fork.children)]

    def save(self, path: Path) -> None:
        numbers = {node: number for number, node in enumerate(self.nodes)}
        nodes = [
            {"parent": numbers[node.parent], "onward": node.parent.onward is node}
            | {name: getattr(node, name) for name in _SAVED}
            for node in self.nodes
            if node.parent
        ]
        body = {"model": self.model_name, "prompt": self.content}
        saved: Json = {"settings": self.sampler.to_json(), **self.recipe.to_json()}
        tree = {"cursor": numbers[self.cursor], "nodes": nodes}
        jsonio.save(path, KIND, _VERSION, {**body, **saved, **tree})

    @staticmethod
    def open(path: Path) -> Exploration:
        with jsonio.opened(path, KIND, _VERSION) as body:
            sampler, recipe = Sampler(**body["settings"]), Recipe.from_json(body)
            self = Exploration(str(body["model"]), str(body["prompt"]), sampler, recipe)
            for saved in body["nodes"]:
                parent, surprise = self.nodes[saved["parent"]], saved["surprise"]
                texts = (str(saved[name]) for name in ("piece", "text", "reasoning"))
                node = Node(parent, int(saved["id"]), next(texts), next(texts), next(texts))
                node.surprise, node.finish = surprise and float(surprise), saved["finish"]
                parent.children.append(node)
                parent.onward = node if saved["onward"] else parent.onward
                self.nodes.append(node)
            node = self.nodes[body["cursor"]]
            while node.parent:
                self.path.append(node)
                node = node.parent
            self.path.reverse()
            return self
