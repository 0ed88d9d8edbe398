"""Which model to load, and how. It imports little, so that the weights can begin to load soon."""

import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from dial import defaults
from dial.errors import InputError
from dial.jsonio import Json
from dial.models import inspect, ollama
from dial.models.adapter import Adapter

if TYPE_CHECKING:
    from dial.llama.weights import Weights


class Loaded(NamedTuple):
    weights: "Weights"
    threads: int


@dataclass(frozen=True)
class LoadOptions:
    """A model's name and file, and how to load it. An option that is None is left to dial."""

    name: str
    path: Path
    ctx: int | None = None
    threads: int | None = None
    gpu_layers: int | None = None
    chat_template: str | None = None
    guess_ahead: bool = True
    repack: bool = field(default=False, compare=False)
    """Whether the job is worth repacking the weights for. It is the same model either way."""
    adapter: Adapter | None = None

    def __post_init__(self) -> None:
        if self.threads is not None and not 1 <= self.threads <= defaults.MAX_THREADS:
            raise InputError(
                f"`threads` must be from 1 to {defaults.MAX_THREADS}, not {self.threads}."
            )
        if self.ctx is not None and self.ctx < 2:
            raise InputError(f"`ctx` must be at least 2, not {self.ctx}.")

    def identity(self) -> Json:
        """The facts about the model that decide its texts and are known without loading it."""
        identity: Json = {
            "file": inspect.fingerprint(self.path),
            "ctx": self.ctx,
            "template": self.chat_template,
        }
        if system := ollama.packaging(self.name).system:
            identity["system"] = system
        return identity | self.adapter_identity()

    def adapter_identity(self) -> Json:
        """The same for the adapter alone. It is empty with none, so older stored keys hold."""
        if not self.adapter:
            return {}
        return {"lora": self.adapter.fingerprint, "lora_scale": self.adapter.scale}

    def adapter_fields(self) -> Json:
        """The fields of a request that find this adapter again, from any folder."""
        fields: Json = {}
        if self.adapter and not self.adapter.is_packaged:
            fields["lora"] = str(self.adapter.path)
        if self.adapter and self.adapter.scale != 1:
            fields["lora_scale"] = self.adapter.scale
        return fields

    @property
    def lasting_name(self) -> str:
        """A name that finds this model from any folder."""
        return str(self.path.absolute()) if Path(self.name) == self.path else self.name

    def load(self, meanwhile: Callable[[], object] = lambda: None) -> Loaded:
        """Load the weights. llama.cpp releases the GIL, so `meanwhile` runs at the same time."""
        from dial.llama.weights import Weights  # not at the top: a served call needs no llama.cpp

        with _quick_thread_switches(), ThreadPoolExecutor(max_workers=2) as pool:
            other = pool.submit(meanwhile)
            cores = pool.submit(lambda: self.threads or _available_cores())
            try:
                weights = Weights(self.path, self.gpu_layers, self.ctx, self.repack, self.adapter)
            except InputError as error:
                if self.name.startswith("ollama:") and "llama.cpp cannot load" in str(error):
                    raise InputError(f"{str(error).rstrip('.')}. {ollama.ADVICE}") from error
                raise
        other.result()
        return Loaded(weights, cores.result())


@contextmanager
def _quick_thread_switches() -> Iterator[None]:
    """llama.cpp calls back into Python for each line of its log, and would wait 5 ms each time."""
    usual = sys.getswitchinterval()
    sys.setswitchinterval(2e-5)
    try:
        yield
    finally:
        sys.setswitchinterval(usual)


def _available_cores() -> int:
    """Physical cores, within the affinity mask and any container's limit."""
    import loky

    return int(loky.cpu_count(only_physical_cores=True))
