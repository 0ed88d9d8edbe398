"""A tree of texts that grew from one prompt, a place in it, and its file."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from dial import jsonio
from dial.engine.run import Step, ban_refusal
from dial.engine.runner import steps
from dial.errors import InputError
from dial.interactive import saved_model
from dial.request.request import Request
from dial.sampling.sampler import Sampler

if TYPE_CHECKING:
    from dial.engine.engine import Engine
    from dial.engine.row import LogitsRow
    from dial.engine.run_state import RunState

KIND, _VERSION = "dial-explore", 1
_CHECKPOINT_EVERY = 64  # tokens between nodes that keep a state, so that no move replays more


@dataclass(eq=False)
class Node:
    """One token of the tree. The root has no token, and stands for the prompt."""

    parent: Node | None = field(repr=False)
    id: int = -1
    piece: str = ""
    text: str = ""
    reasoning: str = ""
    surprise: float | None = None
    """The token's negative log-likelihood, in bits. None for words that the user typed."""
    finish: str | None = None
    children: list[Node] = field(default_factory=list, repr=False)
    onward: Node | None = field(default=None, repr=False)
    """The child that was visited last."""
    state: RunState | None = field(default=None, repr=False)


_SAVED_FIELDS = ("id", "piece", "text", "reasoning", "surprise", "finish")


class Exploration:
    """The tree that `dial explore` shows, with a cursor in it. Call `attach` before writing."""

    def __init__(self, request: Request) -> None:
        if request.ban:
            raise ban_refusal("explore, which keeps every token")
        self.written_by = request.model
        self.request = request
        self.healed = True
        """Whether a space that ends a raw prompt is held back. Trees of dial 0.1 kept it."""
        self.nodes = [Node(None)]
        self.path: list[Node] = []
        """From the first token to the cursor."""

    def attach(self, engine: Engine) -> None:
        """Make ready to write with this model, which must spell the tree's tokens the same."""
        vocabulary = engine.info.vocabulary
        constraint = self.request.constraint
        # A choice's labels take the ids that follow the vocabulary's.
        labels = dict(enumerate(constraint.labels if constraint else (), vocabulary.size))

        def piece(token: int) -> str | None:
            return vocabulary.piece(token) if 0 <= token < vocabulary.size else labels.get(token)

        if any(piece(node.id) != node.piece for node in self.nodes[1:]):
            raise InputError(
                f"this tree was written by {self.written_by}, whose tokens differ from this "
                "model's. Open it with that `model`."
            )
        self._engine = engine
        self.request = saved_model.naming(self.request.completed(), engine.loading)
        start = self.nodes[0].state = engine.state(self.request.run(engine, self.healed))
        depths = {self.nodes[0]: 0}
        for node in self.nodes:  # a tree may be opened with more room than it was saved with
            if node.parent:
                depths[node] = depths[node.parent] + 1
                if node.finish in ("length", "context") and depths[node] < start.room:
                    node.finish = None

    @property
    def cursor(self) -> Node:
        return self.path[-1] if self.path else self.nodes[0]

    @property
    def text(self) -> str:
        stream = self._state().stream
        if not self.cursor.finish:
            stream.finish()
        return stream.text

    def ahead(self) -> Iterator[Node]:
        """The nodes after the cursor, along the branch that was visited last."""
        node = self.cursor
        while node.onward:
            node = node.onward
            yield node

    def _state(self) -> RunState:
        """The run at the cursor, with the settings now in force."""
        depth = len(self.path)
        while depth and not self.path[depth - 1].state:
            depth -= 1
        known = (self.path[depth - 1] if depth else self.nodes[0]).state
        assert known, "attach comes first"
        state = known.fork()
        state.run = replace(state.run, sampler=self.request.sampler)
        for node in self.path[depth:]:
            state.take(node.id)
            if state.position % _CHECKPOINT_EVERY == 0:
                node.state = state.fork()
        return state

    def turn(self, sampler: Sampler) -> None:
        """Use these sampler settings from now on."""
        self.request = self.request.but(sampler=self._engine.check_sampler(sampler))

    def look(self) -> Callable[[], LogitsRow]:
        """A job that fetches the logits at the cursor. It may run on another thread."""
        return partial(self._engine.row_for, self._state())

    def write(self, candidates: int | None) -> Iterator[Step]:
        """The steps that go on from the cursor. `follow` adds each to the tree."""
        run = replace(self._state().run, written=tuple(node.id for node in self.path))
        return steps(self._engine.scheduler(candidates), [] if self.cursor.finish else [run])

    def preview(self, row: LogitsRow, candidates: int | None, token: int | None = None) -> Step:
        """The step that would come next, given the logits at the cursor. It needs no decode."""
        return self._state().step(row, candidates, token)

    def follow(self, step: Step) -> None:
        """Add a step's token at the cursor, and move on to it."""
        finish = step.result.finish if step.result else None
        self._enter(
            Node(self.cursor, step.id, step.piece, step.text, step.reasoning, step.surprise, finish)
        )

    def type(self, words: str) -> None:
        """Add the user's own words at the cursor."""
        if self.request.constraint:
            raise InputError("typed words could break the constraint; pick a candidate instead.")
        state = self._state()
        vocabulary = self._engine.info.vocabulary
        space = " " if state.run.prompt.lead.space and not state.position else ""
        tokens = vocabulary.continuation(space + words)
        if len(tokens) > state.room:
            raise InputError(f"that is {len(tokens)} tokens, and there is room for {state.room}.")
        for token in tokens:
            if not state.finish:
                reasoning, text = state.take(token)
                piece = vocabulary.piece(token)
                self._enter(Node(self.cursor, token, piece, text, reasoning, None, state.finish))

    def _enter(self, new: Node) -> None:
        """Move to the cursor's child that has this token, adding `new` if there is none."""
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
            self.path += list(islice(self.ahead(), tokens))

    def next_branch(self) -> None:
        """Go back to the nearest fork, if need be, and turn to its next branch."""
        nodes = [self.nodes[0], *self.path]
        forks = [depth for depth, node in enumerate(nodes) if len(node.children) > 1]
        if forks:
            fork = nodes[forks[-1]]
            del self.path[forks[-1] :]
            index = fork.children.index(fork.onward) + 1 if fork.onward else 0
            fork.onward = fork.children[index % len(fork.children)]

    def save(self, path: Path) -> None:
        numbers = {node: number for number, node in enumerate(self.nodes)}
        nodes = [
            {"parent": numbers[node.parent], "onward": node.parent.onward is node}
            | {name: getattr(node, name) for name in _SAVED_FIELDS}
            for node in self.nodes
            if node.parent
        ]
        body = {
            **saved_model.to_json(self.request),
            "prompt": self.request.content,
            **self.request.to_json(),
        }
        tree = {"cursor": numbers[self.cursor], "nodes": nodes}
        if self.healed:
            body["healed"] = True
        jsonio.save(path, KIND, _VERSION, body | tree)

    @staticmethod
    def open(path: Path) -> Exploration:
        with jsonio.opened(path, KIND, _VERSION) as body:
            request = Request.from_json(body, str(body["prompt"]))
            self = Exploration(request.but(**saved_model.from_json(body)))
            self.healed = bool(body.get("healed"))
            for saved in body["nodes"]:
                parent = self.nodes[saved["parent"]]
                surprise = saved["surprise"]
                node = Node(
                    parent,
                    id=int(saved["id"]),
                    piece=str(saved["piece"]),
                    text=str(saved["text"]),
                    reasoning=str(saved["reasoning"]),
                    surprise=float(surprise) if surprise else surprise,
                    finish=saved["finish"],
                )
                parent.children.append(node)
                if saved["onward"]:
                    parent.onward = node
                self.nodes.append(node)
            node = self.nodes[body["cursor"]]
            while node.parent:
                self.path.append(node)
                node = node.parent
            self.path.reverse()
            return self
