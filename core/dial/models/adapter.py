"""Finds a model's LoRA adapter: the file that was named, or the one that Ollama keeps with it."""

from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

from dial import files
from dial.errors import InputError
from dial.models import inspect, ollama


@dataclass(frozen=True)
class Adapter:
    """A LoRA adapter, as its file was when it was found."""

    path: Path = field(repr=False)  # a server is found by the repr, however the path was spelled
    scale: float
    fingerprint: str
    is_packaged: bool = field(default=False, repr=False)
    """Whether it comes with the model's name, so that nothing needs to store its path."""


def find(model: str, lora: str | None = None, scale: float = 1.0) -> Adapter | None:
    """Find the adapter to use with this model, if there is one.

    `lora` replaces the model's own. An empty one names no file, and may have any scale.
    """
    if lora:
        path = files.expanded(lora).absolute()
        return Adapter(path, scale, fingerprint(path))
    packaged = ollama.packaging(model).adapters
    if len(packaged) > 1:
        raise InputError(f"{model} has {len(packaged)} adapters, and dial can apply only one.")
    if packaged:
        return Adapter(packaged[0], scale, fingerprint(packaged[0]), is_packaged=True)
    if scale != 1 and lora is None:
        raise InputError("`lora_scale` needs an adapter to scale: give `lora`.")
    return None


def fingerprint(path: Path) -> str:
    """Fingerprint an adapter's file, or refuse what is plainly not one."""
    inspect.check_adapter(path)
    found = path.stat()
    return _fingerprint(path, found.st_size, found.st_ctime_ns, found.st_mtime_ns)


@lru_cache(maxsize=64)
def _fingerprint(path: Path, *stamp: int) -> str:
    """Read a file once while its `stamp` stays the same, since every row of a grid asks."""
    return inspect.fingerprint(path)
