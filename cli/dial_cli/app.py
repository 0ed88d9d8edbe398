"""The Typer application, and the one place where an error becomes a line and an exit code."""

import sys
from importlib import import_module
from typing import Annotated

import typer

from dial.errors import DialError, InputError
from dial.version import __version__
from dial_cli.options.groups import Command, expanded
from dial_cli.terminal import streams

COMMANDS = ("generate", "compare", "sweep", "odds", "score", "explore", "chat", "batch", "models")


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
    named = tuple(name for name in COMMANDS if [name] == arguments[:1])
    app = build(named or COMMANDS)  # building the others would only slow the start
    try:
        if sys.stdout is None:
            raise DialError("stdout is closed.")
        streams.be_quiet(False)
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
