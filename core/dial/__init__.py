"""See, turn and choose a local language model's sampling settings."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from dial.engine.constraint import Constraint
    from dial.engine.model import Model
    from dial.engine.run import Result, Run, Step
    from dial.errors import DialError, InputError
    from dial.sampling.sampler import Sampler

__version__ = "0.1.0"
__all__ = ["Constraint", "DialError", "InputError", "Model", "Result", "Run", "Sampler", "Step"]

_HOMES = {
    "Constraint": "engine.constraint",
    "DialError": "errors",
    "InputError": "errors",
    "Model": "engine.model",
    "Result": "engine.run",
    "Run": "engine.run",
    "Sampler": "sampling.sampler",
    "Step": "engine.run",
}


def __getattr__(name: str) -> object:
    """Import on first use, so that a sampler alone never loads llama.cpp."""
    if name not in _HOMES:
        raise AttributeError(f"module 'dial' has no attribute {name!r}")
    return getattr(import_module(f"dial.{_HOMES[name]}"), name)
