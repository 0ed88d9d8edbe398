"""Where the prompt comes from: an argument, a file, stdin, or a person."""

import os
import select
import stat
import sys
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, BinaryIO

import typer

from dial import defaults, files
from dial.errors import InputError
from dial.request.request import Options, Request
from dial_cli.options.groups import as_arguments
from dial_cli.terminal import keyboard, streams

if TYPE_CHECKING:
    from dial.api import Model

option = partial(typer.Option, rich_help_panel="Input", show_default=False)
OPENING = "Tell me a short story about a lighthouse keeper."
RAW_OPENING = "Once upon a time,"
_PATIENCE = 2  # seconds

Encoding = Annotated[
    str,
    option(
        "--encoding",
        metavar="NAME",
        help="For input with no byte-order mark.",
        show_default=True,
    ),
]
NoStdin = Annotated[
    bool,
    option(
        "--no-stdin",
        help='Leave stdin alone, as in: ls | while read f; do dial generate --no-stdin "$f"; done',
    ),
]
Template = Annotated[
    str | None,
    option(
        "--template",
        metavar="TEXT",
        help="Make each prompt from this: {text} is the line, and {name} a JSON field.",
    ),
]


def open_stream(path: Path) -> tuple[BinaryIO, str]:
    """A file, or stdin for `-`, with the name to call it by."""
    if str(path) != "-":
        return files.open_input(path), str(path)
    if sys.stdin is None:
        raise InputError("stdin is closed.")
    stdin = open(sys.stdin.fileno(), "rb", buffering=0, closefd=False)  # noqa: SIM115
    with suppress(OSError):  # Windows cannot wait on a pipe
        if not select.select([stdin], [], [], _PATIENCE)[0]:
            streams.notice("waiting for stdin. Ctrl-D ends it; --no-stdin leaves it alone.")
            select.select([stdin], [], [])
    return stdin, "stdin"


def read_text(path: Path, encoding: str) -> str:
    """The newline that ends a file's last line is not part of its text."""
    stream, name = open_stream(path)
    with stream:
        return files.read_text(stream, name, encoding).removesuffix("\n")


def stdin_is_offered() -> bool:
    """True for a pipe, a socket, or a file that nobody has begun to read."""
    try:
        descriptor = sys.stdin.fileno()
        mode = os.fstat(descriptor).st_mode
    except (AttributeError, OSError):
        return False
    unread = stat.S_ISREG(mode) and os.lseek(descriptor, 0, os.SEEK_CUR) == 0
    return unread or stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode)


@dataclass(frozen=True)
class Source:
    prompt: Annotated[
        str | None,
        typer.Argument(
            help="What to ask. Piped text or --file comes first, then a blank line, then this.",
            metavar="PROMPT",
            show_default=False,
        ),
    ] = None
    file: Annotated[
        Path | None,
        option("--file", "-f", metavar="FILE", help="Read the prompt from a file; - is stdin."),
    ] = None
    no_stdin: NoStdin = False
    encoding: Encoding = "utf-8"
    cache: Annotated[
        Path | None,
        option("--cache", metavar="FILE", help="Keep the reading of a long prompt in this file."),
    ] = None

    def request(
        self, given: Options, seed: int | None, max_tokens: int = defaults.TOKENS
    ) -> Request:
        prompt = self._read(given.get("raw", False))
        return Request(prompt, max_tokens=max_tokens).but(seed, **given)

    def _read(self, raw: bool) -> str:
        path = self.file or (Path("-") if not self.no_stdin and stdin_is_offered() else None)
        if path is None and self.prompt is None:
            return _ask(RAW_OPENING if raw else OPENING)
        document = read_text(path, self.encoding) if path else ""
        if self.file and str(path) == "-" and not document.strip():
            raise InputError("stdin is empty.")
        argument = files.checked(self.prompt or "", "the prompt").replace("\r\n", "\n")
        if argument or not raw:
            document = document.rstrip("\n")
        text = "\n\n".join(filter(None, [document, argument]))
        if not (text if raw else text.strip()):
            empty = "the prompt" if path is None else "stdin" if str(path) == "-" else path
            raise InputError(f"{empty} is empty, so there is nothing to go on.")
        return text

    def arguments(self, text: str) -> list[str]:
        """The command-line words that give this prompt again; a long piped one is left out."""
        from_file = self.file and str(self.file) != "-"
        prompt = self.prompt if from_file or len(text) > 200 else text
        options = list(as_arguments(self)) if from_file else []
        if not prompt:
            return options
        return [*options, "--", prompt] if prompt.startswith("-") else [*options, prompt]

    def warm(self, model: "Model", request: Request) -> None:
        if self.cache:
            model.cache(request, self.cache)


def _ask(opening: str) -> str:
    if sys.stdin and sys.stdin.isatty():
        with suppress(EOFError):
            if (answer := keyboard.asker()("Prompt (Enter for a story): ")).strip():
                return answer
    streams.notice(f'no prompt was given, so using "{opening}"')
    return opening
