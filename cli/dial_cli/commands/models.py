"""`dial models`."""

from dataclasses import asdict
from typing import Annotated

import typer

from dial import defaults
from dial.models import inspect, names
from dial.request.request import FIELDS, Request
from dial_cli import views
from dial_cli.options.model import ModelOptions
from dial_cli.options.output import Format, FormatOption, Quiet
from dial_cli.options.request import complete_model
from dial_cli.present import reports
from dial_cli.terminal import streams
from dial_cli.terminal.progress import downloads

models = typer.Typer(help="List, download, inspect and remove models.", invoke_without_command=True)

Name = Annotated[
    str,
    typer.Argument(
        metavar="NAME",
        envvar="DIAL_MODEL",
        help=FIELDS["model"].help,
        show_default=False,
        autocompletion=complete_model,
    ),
]
Lora = Annotated[
    str | None,
    typer.Option(
        "--lora", metavar="FILE", help="Describe it with this LoRA adapter.", show_default=False
    ),
]


@models.callback()
def _list_by_default(context: typer.Context) -> None:
    if not context.invoked_subcommand:
        list_models()


@models.command("list")
def list_models(format: FormatOption = Format.TEXT) -> None:
    """List models: dial's own, and other tools'."""
    if format is Format.TEXT:
        reports.draw(names.listing(), views.list_view)
    else:
        rows = [asdict(row) | {"path": row.path and str(row.path)} for row in names.listing()]
        streams.write_json({"models": rows})


@models.command()
def pull(name: Name = defaults.MODEL, quiet: Quiet = False) -> None:
    """Download a model, and print its path."""
    with downloads(name) as progress:
        found = names.resolve(name, progress)
    inspect.check(found)
    streams.write(f"{found}\n")


@models.command()
def info(
    name: Name = defaults.MODEL, lora: Lora = None, format: FormatOption = Format.TEXT
) -> None:
    """Describe a model that is on this machine."""
    streams.spell_fields({"lora": "--lora"})
    names.require(name)
    with ModelOptions().load(Request(model=name, lora=lora)) as engine:
        facts = engine.facts()
    if format is Format.TEXT:
        streams.write(views.info_view(facts))
    else:
        streams.write_json(facts)


@models.command()
def path(name: Name = defaults.MODEL) -> None:
    """Print where a model's file is."""
    streams.write(f"{names.require(name)}\n")


@models.command()
def rm(
    name: Annotated[str, typer.Argument(metavar="NAME", autocompletion=complete_model)],
) -> None:
    """Delete a model that dial downloaded. Other tools' files are never touched."""
    streams.write(f"removed {names.remove(name)}\n")
