"""The Typer application, and the one place where an error becomes a line and an exit code."""

import re
import sys
from importlib import import_module
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from dial.errors import DialError, InputError
from dial.version import __version__
from dial_cli.options.groups import Command, expanded
from dial_cli.terminal import streams

COMMANDS = (
    "generate",
    "compare",
    "sweep",
    "calibrate",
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


class _Commands(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        """List each command with the whole of its first paragraph, which Typer would clip."""
        summaries = {name: each.help or "" for name, each in self.commands.items()}
        with formatter.section("Commands"):
            formatter.write_dl(
                [(name, text.partition("\n")[0]) for name, text in summaries.items()]
            )


def _is_for_generate(arguments: list[str]) -> bool:
    """Whether the arguments name no command, and so are a prompt and options for `generate`."""
    if not arguments or arguments[0] in _OWN_OPTIONS:
        return False
    first = arguments[0]
    if re.fullmatch("([a-z][a-z-]*)?", first):  # a command, or a misspelling of one
        return False
    return not {first.lower(), *arguments[1:]} & set(COMMANDS)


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

    \b
    Start with one of these:
      dial generate "Tell me a story." --temp 0.7 --top-p 0.9
      dial compare "Tell me a story." --temp 0,0.7,1.3
    """


def build(names: tuple[str, ...] = COMMANDS) -> typer.Typer:
    """Make the application, with only these commands."""
    app = typer.Typer(
        callback=_root,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        cls=_Commands,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    for name in names:
        module = import_module(f"dial_cli.commands.{name}")
        command = getattr(module, name)
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name)
        else:
            app.command(name, cls=Command, context_settings={"obj": module.HELP})(expanded(command))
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
