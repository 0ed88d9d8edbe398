"""Which model, and where it runs."""

from dataclasses import dataclass
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from dial import defaults
from dial.engine.loading import LoadOptions
from dial.errors import InputError
from dial.models import adapter, inspect, names
from dial.request.request import Request
from dial_cli.terminal import streams
from dial_cli.terminal.progress import downloads

if TYPE_CHECKING:
    from dial.engine.engine import Engine

option = partial(typer.Option, rich_help_panel="Model", show_default=False)


@dataclass(frozen=True)
class ModelOptions:
    """How the model runs. Which model it is belongs to the request."""

    threads: Annotated[
        int | None,
        option(
            "--threads",
            min=1,
            max=defaults.MAX_THREADS,
            metavar="N",
            help="How many CPU threads to use.",
            show_default="the cores available",
        ),
    ] = None
    gpu_layers: Annotated[
        int | None,
        option(
            "--gpu-layers",
            min=-1,
            metavar="N",
            help="How many layers to put on the GPU, if there is one.",
            show_default="those that fit",
        ),
    ] = None
    no_guess: Annotated[
        bool,
        option(
            "--no-guess",
            help="Turn off speculative decoding. On a CPU the text is the same; on a GPU, rounding "
            "may change it.",
        ),
    ] = False

    def loading(self, request: Request, repack: bool = False) -> LoadOptions:
        """Find the request's model, and download it if need be."""
        return LoadOptions(
            request.model,
            fetch(request.model),
            ctx=request.ctx or None,
            threads=self.threads,
            gpu_layers=self.gpu_layers,
            chat_template=request.chat_template,
            guess_ahead=not self.no_guess,
            repack=repack,
            adapter=adapter.find(request.model, request.lora, request.lora_scale),
        )

    def load(self, request: Request, repack: bool = False) -> "Engine":
        engine = load(self.loading(request, repack))
        if request.think:
            warn_unless_it_reasons(engine)
        return engine


def load(loading: LoadOptions) -> "Engine":
    """Load a model. This brings NumPy and llama.cpp, which a usage error should not wait for."""
    loaded = loading.load(meanwhile=partial(import_module, "dial.engine.engine"))
    from dial.engine.engine import Engine

    engine = Engine(loading, loaded)
    streams.notice_once(engine.notes)
    return engine


def warn_unless_it_reasons(engine: "Engine") -> None:
    """Tell a user who has asked for reasoning if this model shows no sign of having any."""
    if not engine.prompter.can_reason:
        streams.notice_once([cannot_reason(engine.name)])


def cannot_reason(model: str) -> str:
    return f"{model} does not seem to be a reasoning model, so `think` may change nothing."


def fetch(name: str) -> Path:
    """Find a model's file, and show the progress if it has to be downloaded."""
    with downloads(name) as progress:
        inspect.check(path := names.resolve(name, progress))
    return path


NoServer = Annotated[
    bool, option("--no-server", help="Load the model here, even if `dial serve` has it loaded.")
]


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
