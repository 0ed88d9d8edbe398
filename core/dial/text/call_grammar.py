"""The grammar of an answer's tool calls, for one model's tokens."""

import json
import re

from dial.llama.vocabulary import Vocabulary
from dial.text import grammars, schemas
from dial.text.tools import ToolUse

_WHITE_SPACE = {" ": '" "?', "\n": "GAP?"}


class CallGrammar:
    """Holds calls to their family's format, and their arguments to the tools' schemas.

    `answer` is the grammar of an answer that the model may write in their place.
    """

    def __init__(self, vocabulary: Vocabulary, use: ToolUse, answer: str | None) -> None:
        self._vocabulary = vocabulary
        format = use.format
        texts = [format.start, format.head, format.middle, format.tail, format.end]
        found = vocabulary.tokenize(" ".join(texts), control=True)
        self._specials = {vocabulary.piece(each): each for each in found if self._is_special(each)}
        self._parts = re.compile(f"({'|'.join(map(re.escape, [*self._specials, *_WHITE_SPACE]))})")

        named = [
            f"{json.dumps(tool.name)} {self._rule(format.middle)} @tool{number}"
            for number, tool in enumerate(use.tools)
        ]
        more = ""
        if use.parallel and format.between is not None:
            # White space after a call must not commit the model to another.
            more = f"({self._rule(format.between)} call)* GAP?"
        lark = [
            "start: calls | @answer" if answer else "start: GAP? calls",
            f"calls: {self._rule(format.start)} call {more} {self._rule(format.end)}",
            f"call: {self._rule(format.head)} ({' | '.join(named)}) {self._rule(format.tail)}",
            r"GAP: /[ \n]{1,2}/",
        ]
        inner = {f"tool{n}": schemas.unchecked(tool.schema) for n, tool in enumerate(use.tools)}
        if answer:
            inner["answer"] = answer
        self.grammar = grammars.combined("\n".join(lark), inner)

    def tokens(self, text: str) -> list[int]:
        """The beginning of some calls, as tokens that the grammar takes."""
        tokens = []
        for part in filter(None, self._parts.split(text)):
            if part in self._specials:
                tokens.append(self._specials[part])
            else:
                tokens += self._vocabulary.continuation(part)
        return tokens

    def _rule(self, text: str) -> str:
        """A format's text in Lark. A special token can be matched only by its id."""
        items = []
        for part in filter(None, self._parts.split(text)):
            if part in self._specials:
                items.append(f"<[{self._specials[part]}]>")
            else:
                items.append(_WHITE_SPACE.get(part) or json.dumps(part))
        return " ".join(items)

    def _is_special(self, token: int) -> bool:
        """Whether llguidance sets this token apart from text."""
        piece = self._vocabulary.piece(token)
        is_tag = piece.startswith("<") and piece.endswith(">")
        return self._vocabulary.is_control(token) or (is_tag and self._vocabulary.is_added(token))
