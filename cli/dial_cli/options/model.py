"""Which model, and where it runs."""

from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from dial import defaults, files
from dial.errors import InputError
from dial.models import inspect, names
from dial_cli.terminal import streams
from dial_cli.terminal.progress import downloads

if TYPE_CHECKING:
    from dial.api import Model

option = partial(typer.Option, rich_help_panel="Model", show_default=False)
MODEL_HELP = (
    "A name from `dial models list`, a GGUF file, owner/repo[:QUANT], or a huggingface.co address."
)


def complete_model(incomplete: str) -> list[str]:
    return [row.name for row in names.listing() if row.name.startswith(incomplete)]


@dataclass(frozen=True)
class ModelOptions:
    model: Annotated[
        str | None,
        option(
            "--model",
            "-m",
            envvar="DIAL_MODEL",
            metavar="NAME",
            help=MODEL_HELP,
            show_default=defaults.MODEL,
            autocompletion=complete_model,
        ),
    ] = None
    chat_template: Annotated[
        Path | None,
        option("--chat-template", metavar="FILE", help="A Jinja chat template to use instead."),
    ] = None
    ctx: Annotated[
        int | None,
        option(
            "--ctx",
            min=0,
            metavar="N",
            help="The most tokens in one run, prompt included.",
            show_default="the model's own",
        ),
    ] = None
    threads: Annotated[
        int | None,
        option(
            "--threads",
            min=1,
            max=defaults.MAX_THREADS,
            metavar="N",
            help="CPU threads.",
            show_default="the cores available",
        ),
    ] = None
    gpu_layers: Annotated[
        int | None,
        option(
            "--gpu-layers",
            min=-1,
            metavar="N",
            help="Layers on the GPU, if the build has one.",
            show_default="those that fit",
        ),
    ] = None
    no_guess: Annotated[
        bool, option("--no-guess", help="Do not guess ahead. The text is the same either way.")
    ] = False

    def load(self, usual: str = defaults.MODEL) -> "Model":
        name = usual if self.model is None else self.model
        template = files.read_file(self.chat_template) if self.chat_template else None
        if template is not None and not template.strip():
            raise InputError(f"the chat template {self.chat_template} is empty.")
        with downloads(name) as progress:
            inspect.check(names.resolve(name, progress))
        from dial.api import (
            Model,
        )  # with NumPy and llama.cpp, which a usage error should not wait for

        model = Model.load(
            name,
            ctx=self.ctx or None,
            threads=self.threads,
            gpu_layers=self.gpu_layers,
            chat_template=template and template.removesuffix("\n"),
            guess_ahead=not self.no_guess,
        )
        streams.notice_once(model.notes)
        return model


def _needs_ray(address: str | None) -> str | None:
    if address is not None and not find_spec("ray"):
        raise InputError(
            "--ray needs the extra dial-llm[ray]: in dial's checkout, run pip install '.[ray]'."
        )
    return address


Ray = Annotated[
    str | None,
    option(
        "--ray",
        metavar="ADDRESS",
        help="Spread the work over a Ray cluster; `local` starts one on loopback.",
        callback=_needs_ray,
    ),
]
