"""What is written: its frame, its length, its shape and its seed."""

import re
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from dial import files, jsonio
from dial.engine.constraint import Constraint
from dial.errors import InputError
from dial.sampling.seeds import fresh_seed
from dial.studies.recipe import Recipe

option = partial(typer.Option, rich_help_panel="Writing", show_default=False)
shape = partial(typer.Option, rich_help_panel="Shape of the answer", show_default=False)
_ESCAPES = {"\\\\": "\\", "\\n": "\n", "\\t": "\t"}

Seed = Annotated[
    int | None,
    option(
        "--seed", min=0, metavar="N", help="The same seed replays a text.", show_default="fresh"
    ),
]
MaxTokens = Annotated[
    int,
    option(
        "--max-tokens",
        "-n",
        min=1,
        metavar="N",
        help="The most tokens to write.",
        show_default=True,
    ),
]
System = Annotated[str | None, option("--system", metavar="TEXT", help="The system message.")]
Raw = Annotated[bool, option("--raw", help="Continue the text as it is, with no chat template.")]


def unescape(text: str) -> str:
    return re.sub(r"\\[\\nt]", lambda match: _ESCAPES[match[0]], text)


def escape(text: str) -> str:
    return text.translate({ord(plain): spelled for spelled, plain in _ESCAPES.items()})


@dataclass(frozen=True)
class Writing:
    system: System = None
    raw: Raw = False
    think: Annotated[
        bool, option("--think", help="Let a reasoning model reason, apart from the answer.")
    ] = False
    stop: Annotated[
        list[str] | None,
        option(
            "--stop", metavar="TEXT", help=r"Stop before this text. Repeatable; knows \n and \t."
        ),
    ] = None
    schema: Annotated[
        str | None, shape("--schema", metavar="FILE_OR_JSON", help="JSON that fits this schema.")
    ] = None
    regex: Annotated[
        str | None, shape("--regex", metavar="REGEX", help="Text that this matches, end to end.")
    ] = None
    choice: Annotated[
        list[str] | None, shape("--choice", metavar="LABEL", help="One of these. Repeatable.")
    ] = None

    def recipe(self, max_tokens: int, seed: int | None = None) -> Recipe:
        if self.raw and self.system is not None:
            raise InputError("--raw uses no chat template, so it has no place for --system.")
        if "" in (self.stop or ()):
            raise InputError("--stop needs some text.")
        for text in (self.system, self.schema, self.regex, *(self.choice or ())):
            files.checked(text or "", "an option")
        return Recipe(
            seed=fresh_seed() if seed is None else seed,
            max_tokens=max_tokens,
            stop=tuple(map(unescape, self.stop or ())),
            constraint=self._constraint(),
            system=self.system,
            raw=self.raw,
            think=self.think,
        )

    def _constraint(self) -> Constraint | None:
        if sum(given is not None for given in (self.schema, self.regex, self.choice or None)) > 1:
            raise InputError("use only one of --schema, --regex and --choice.")
        if self.schema is not None:
            if self.schema.lstrip()[:1] in "{[":
                return Constraint.schema(jsonio.loads(self.schema, "the schema"))
            return Constraint.schema(jsonio.loads(files.read_file(Path(self.schema)), self.schema))
        if self.regex is not None:
            return Constraint.regex(self.regex)
        return Constraint.choice(self.choice) if self.choice else None
