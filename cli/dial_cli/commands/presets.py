"""`dial presets`."""

from contextlib import suppress
from dataclasses import replace
from enum import StrEnum
from typing import Annotated

import typer

from dial import defaults, files
from dial.errors import InputError
from dial.models import names, ollama
from dial.request import exports
from dial.request import presets as store
from dial.request.presets import Preset
from dial.request.request import Request
from dial_cli.options.model import ModelOptions
from dial_cli.terminal import streams
from dial_cli.views import amounts, knobs, spelling

presets = typer.Typer(
    help="List, show, export and remove presets: saved settings.", invoke_without_command=True
)

Name = Annotated[str, typer.Argument(metavar="NAME_OR_FILE", autocompletion=store.names)]


class Tool(StrEnum):
    LLAMA_CPP = "llama.cpp"
    OLLAMA = "ollama"
    OPENAI = "openai"
    TRANSFORMERS = "transformers"


@presets.callback()
def _list_by_default(context: typer.Context) -> None:
    if not context.invoked_subcommand:
        list_presets()


@presets.command("list")
def list_presets() -> None:
    """List the presets that were saved by name."""
    if not (known := store.names()):
        streams.notice("there are no presets yet; --save-preset NAME makes one.")
    for name in known:
        try:
            preset = Preset.load(name)
            parts = [preset.model, knobs.settings(preset.sampler)]
            parts.append(preset.examples and amounts.count(len(preset.examples), "example"))
            parts.append(preset.calibration and "calibrated")
            summary = " · ".join(filter(None, parts))
        except InputError as error:
            summary = str(error)
        streams.write(f"{name:<{max(map(len, known))}}  {spelling.one_line(summary)}\n")


@presets.command()
def show(name: Name) -> None:
    """Print a preset's file."""
    Preset.load(name)
    streams.write(files.read_file(store.require(name)))


@presets.command()
def export(
    name: Name,
    to: Annotated[Tool, typer.Option("--to", case_sensitive=False, help="The tool to export for.")],
) -> None:
    """Print a preset as another tool's settings.

    llama.cpp gets arguments, Ollama a Modelfile, and OpenAI and transformers JSON. Whatever the
    tool cannot express is named on stderr.
    """
    preset = Preset.load(name)
    exported = exports.TOOLS[to](preset, _local_model(preset, for_llama_cpp=to is Tool.LLAMA_CPP))
    if isinstance(exported.value, dict):
        streams.write_json(exported.value)
    elif isinstance(exported.value, list):
        streams.write(" ".join(map(spelling.quoted, exported.value)) + "\n")
    else:
        streams.write(exported.value)
    for each in exported.lacks:
        streams.complain(f"{to} cannot express {each}.")
    for note in exported.notes:
        streams.complain(note)


def _local_model(preset: Preset, for_llama_cpp: bool) -> exports.LocalModel:
    """Find the preset's model here. Only llama.cpp needs its own adapter and its tokens' ids."""
    name = preset.model or defaults.MODEL
    try:
        path = names.require(name)
    except InputError:
        return exports.LocalModel()
    found = exports.LocalModel(str(path.absolute()))
    if not for_llama_cpp:
        return found
    with suppress(InputError):  # a model that dial cannot run can still be exported
        if adapters := ollama.packaging(name).adapters:
            found = replace(found, adapter=str(adapters[0]))
    if not preset.sampler.bias:
        return found
    with ModelOptions(gpu_layers=0).load(Request(model=str(path))) as engine:
        from dial.sampling.penalties import bias_by_id  # NumPy

        bias = bias_by_id(engine.check_sampler(preset.sampler), engine.info.vocabulary)
    return replace(found, bias=bias)


@presets.command()
def rm(name: Name) -> None:
    """Delete a preset."""
    streams.write(f"removed {store.remove(name)}\n")
