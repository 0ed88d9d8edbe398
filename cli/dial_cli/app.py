"""The Typer application, and the one place where an error becomes a line and an exit code."""

import re
import sys
from importlib import import_module
from typing import Annotated

import typer

from dial.errors import DialError, InputError
from dial.version import __version__
from dial_cli.options.groups import Command, expanded
from dial_cli.terminal import streams

COMMANDS = (
    "generate",
    "compare",
    "sweep",
    "odds",
    "score",
    "explore",
    "chat",
    "batch",
    "serve",
    "presets",
    "models",
)
_ELSEWHERE = {  # Ollama's commands
    "run": "chat -m MODEL` or `dial generate -m MODEL PROMPT",
    "show": "models info",
    **{name: f"models {name}" for name in ("list", "pull", "rm")},
}
_OWN_OPTIONS = ("-h", "--help", "--version", "--install-completion", "--show-completion")


def _is_for_generate(arguments: list[str]) -> bool:
    """Whether they begin with a prompt or its options. A plain word may be a misspelt command."""
    first = arguments[0] if arguments else "generate"
    plain = re.fullmatch("[a-z-]*", first) and not first.startswith("-")
    return (
        not plain
        and first not in _OWN_OPTIONS
        and not {first.lower(), *arguments[1:]} & set(COMMANDS)
    )


def _show_version(wanted: bool) -> None:
    if wanted:
        streams.write(f"dial {__version__}\n")
        raise typer.Exit


def _root(
    version: Annotated[
        bool,
        typer.Option("--version", help="Show the version.", callback=_show_version, is_eager=True),
    ] = False,
) -> None:
    """See, turn and choose a local language model's sampling settings.

    Start with:  dial generate --temp 0.7 --top-p 0.9
    """


def build(names: tuple[str, ...] = COMMANDS) -> typer.Typer:
    app = typer.Typer(
        callback=_root,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    for name in names:
        command = getattr(import_module(f"dial_cli.commands.{name}"), name)
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name)
        else:
            app.command(name, cls=Command)(expanded(command))
    return app


def run(arguments: list[str]) -> int:
    """Run a command line, and return its exit code."""
    if _is_for_generate(arguments):
        arguments = ["generate", *arguments]
    named = tuple(name for name in COMMANDS if [name] == arguments[:1])
    app = build(named or COMMANDS)  # building the others would only slow the start
    try:
        if sys.stdout is None:
            raise DialError("stdout is closed.")
        streams.be_quiet(False)
        if arguments and not named and (advice := _ELSEWHERE.get(arguments[0])):
            raise InputError(f"there is no `dial {arguments[0]}`. Use `dial {advice}`.")
        return int(app(arguments or ["--help"], prog_name="dial", standalone_mode=False) or 0)
    except typer.TyperException as error:
        command = " ".join(["dial", *named])
        return _fail(f"{error.format_message().rstrip('.?')}. See `{command} --help`.", 2)
    except typer.Abort:
        return 130
    except streams.ReaderLeft:
        return 141
    except DialError as error:
        return _fail(str(error), 2 if isinstance(error, InputError) else 1)
    except OSError as error:
        return _fail(f"{error.filename or 'cannot write the output'}: {error.strerror}.", 1)
    except MemoryError:
        return _fail("out of memory. Try a smaller model, --ctx or job.", 1)


def _fail(message: str, code: int) -> int:
    streams.complain(message)
    return code
