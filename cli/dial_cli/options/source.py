"""Where the prompt comes from: an argument, a file, stdin, or a person."""

import os
import select
import stat
import sys
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, BinaryIO

import typer

from dial import files
from dial.errors import InputError
from dial.request.request import Request
from dial_cli.options.groups import as_arguments
from dial_cli.terminal import keyboard, streams

if TYPE_CHECKING:
    from dial.engine.engine import Engine

option = partial(typer.Option, rich_help_panel="Input", show_default=False)
OPENING = "Tell me a short story about a lighthouse keeper."
RAW_OPENING = "Once upon a time,"
STDIN = Path("-")
PASTEABLE = 8000  # characters of piped text that a command to paste may hold
_QUIET_WAIT = 2  # seconds of waiting for stdin before saying so

Encoding = Annotated[
    str,
    option(
        "--encoding",
        metavar="NAME",
        help="The encoding of input that has no byte-order mark.",
        show_default=True,
    ),
]
SheetName = Annotated[
    str | None,
    option(
        "--sheet",
        metavar="NAME",
        help="Which sheet of a workbook to read.",
        show_default="the first visible one that has the columns",
    ),
]
NoStdin = Annotated[
    bool,
    option("--no-stdin", help="Do not read stdin, as inside a shell's `while read` loop."),
]
Keep = Annotated[
    list[str] | None,
    option("--keep", metavar="FIELD", help="Copy this field of a case to the output. Repeatable."),
]


def open_stream(path: Path) -> tuple[BinaryIO, str]:
    """Open a file, or stdin for `-`. Returns the stream, and its name for messages."""
    if path != STDIN:
        return files.open_input(path), str(path)
    if sys.stdin is None:
        raise InputError("stdin is closed.")
    stdin = open(sys.stdin.fileno(), "rb", buffering=0, closefd=False)  # noqa: SIM115
    with suppress(OSError):  # Windows cannot wait on a pipe
        if not select.select([stdin], [], [], _QUIET_WAIT)[0]:
            streams.notice("waiting for stdin. Ctrl-D ends it; --no-stdin leaves it alone.")
            select.select([stdin], [], [])
    return stdin, "stdin"


def read_text(path: Path, encoding: str) -> str:
    """Read a file or stdin, without the newline that ends its last line."""
    stream, name = open_stream(path)
    with stream:
        return files.read_text(stream, name, encoding).removesuffix("\n")


def can_be_reread(path: Path) -> bool:
    return path != STDIN and path.is_file() and not str(path).startswith("/dev/")


def stdin_is_offered() -> bool:
    """Whether stdin is meant as input: a pipe, a socket, or a file that is still unread."""
    try:
        descriptor = sys.stdin.fileno()
        mode = os.fstat(descriptor).st_mode
    except (AttributeError, OSError):
        return False
    unread = stat.S_ISREG(mode) and os.lseek(descriptor, 0, os.SEEK_CUR) == 0
    return unread or stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode)


@dataclass(frozen=True)
class PromptSource:
    """The argument and options that give a prompt."""

    prompt: Annotated[
        str | None,
        typer.Argument(
            help="What to ask. It follows any piped text or --file.",
            metavar="PROMPT",
            show_default=False,
        ),
    ] = None
    prompt_option: Annotated[
        str | None, option("--prompt", "-p", metavar="TEXT", help="The same as PROMPT.")
    ] = None
    file: Annotated[
        list[Path] | None,
        option(
            "--file",
            "-f",
            metavar="FILE",
            help="Read the prompt from a file; - is stdin. Repeatable.",
        ),
    ] = None
    no_stdin: NoStdin = False
    encoding: Encoding = "utf-8"
    cache: Annotated[
        Path | None,
        option(
            "--cache",
            metavar="FILE",
            help="Save the processed prompt (its KV cache) here, and reuse it.",
        ),
    ] = None

    @property
    def argument(self) -> str | None:
        if self.prompt is not None and self.prompt_option is not None:
            raise InputError("there are two prompts: an argument and -p. Give one, in quotes.")
        return self.prompt_option if self.prompt is None else self.prompt

    def read(self, raw: bool) -> str:
        """Join the piped text or the files and then the argument, with blank lines between."""
        piped = not self.file and not self.no_stdin and stdin_is_offered()
        if self.argument is None and not self.file and not piped:
            return _ask(RAW_OPENING if raw else OPENING)
        argument = files.checked_text(self.argument or "", "the prompt").replace("\r\n", "\n")
        if r"\n" in (self.prompt_option or ""):
            streams.notice(r"-p takes \n as it is typed; write $'one\ntwo' for a line break.")
        parts = []
        for path in [STDIN] if piped else self.file or ():
            text = read_text(path, self.encoding)
            if not _is_empty(text, raw):
                parts.append(text)
            elif piped and argument:  # CI runners and cron attach an empty pipe to every command
                streams.notice(
                    "stdin is empty, so the argument is the whole prompt. "
                    "-f - would make this an error."
                )
            else:
                raise InputError(
                    f"{'stdin' if path == STDIN else path} is empty; there is nothing to answer."
                )
        if argument or not parts:
            parts.append(argument)
        last = parts.pop()
        if not argument and not raw:
            last = last.rstrip("\n")
        text = "\n\n".join([*(part.rstrip("\n") for part in parts), last])
        if _is_empty(text, raw):
            raise InputError("the prompt is empty, so there is nothing to answer.")
        return text

    def arguments(self, text: str) -> tuple[list[str], bool]:
        """Spell this prompt as arguments, and say whether its text must be piped in again."""
        if self.file and all(map(can_be_reread, self.file)):
            return list(as_arguments(replace(self, prompt_option=self.argument))), False
        if text != self.argument and len(text) > PASTEABLE:
            again = replace(self, prompt_option=self.argument, file=[STDIN], no_stdin=False)
            return list(as_arguments(again)), True
        alone = [] if text == self.argument and not self.no_stdin else ["--no-stdin"]
        return [*alone, *(["--", text] if text.startswith("-") else [text])], False

    def use_cache(self, engine: "Engine", request: Request) -> None:
        """Under --cache, read the prompt through that file."""
        if self.cache:
            engine.use_prompt_cache(request.tokenised(engine), self.cache)


def _is_empty(text: str, raw: bool) -> bool:
    """White space alone counts as empty, except as a raw prompt."""
    return not text if raw else not text.strip()


def _ask(opening: str) -> str:
    if sys.stdin and sys.stdin.isatty():
        with suppress(EOFError):
            if (answer := keyboard.asker()("Prompt (Enter for a story): ")).strip():
                return answer
    streams.notice(f'no prompt was given, so using "{opening}"')
    return opening
