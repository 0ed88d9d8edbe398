"""See, turn and choose a local language model's sampling settings."""

from importlib import import_module
from typing import TYPE_CHECKING

from dial.version import __version__ as __version__

if TYPE_CHECKING:
    from dial.api import Model as Model
    from dial.engine.run import Result as Result
    from dial.engine.run import Run as Run
    from dial.engine.run import Step as Step
    from dial.errors import DialError as DialError
    from dial.errors import InputError as InputError
    from dial.request.presets import Preset as Preset
    from dial.request.request import Request as Request
    from dial.sampling.sampler import Sampler as Sampler
    from dial.text.constraint import Constraint as Constraint

_HOMES = {
    "Constraint": "text.constraint",
    "DialError": "errors",
    "InputError": "errors",
    "Model": "api",
    "Preset": "request.presets",
    "Request": "request.request",
    "Result": "engine.run",
    "Run": "engine.run",
    "Sampler": "sampling.sampler",
    "Step": "engine.run",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> object:
    """Import on first use, so that a sampler alone never loads llama.cpp."""
    if name not in _HOMES:
        raise AttributeError(f"module 'dial' has no attribute {name!r}")
    return getattr(import_module(f"dial.{_HOMES[name]}"), name)
