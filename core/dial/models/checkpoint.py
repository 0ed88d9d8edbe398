"""Reads a model as transformers saves it: JSON documents, a chat template and safetensors."""

import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

import gguf
import numpy as np
from gguf.utility import LocalTensor, SafetensorsLocal
from numpy.typing import NDArray

from dial import files, jsonio
from dial.jsonio import Json
from dial.models.families import Shapes

_DOCUMENTS = ("config.json", "tokenizer.json", "tokenizer_config.json")
_TEMPLATE = "chat_template.jinja"
_WEIGHTS = "model.safetensors"
_INDEX = "model.safetensors.index.json"
_SHARD = re.compile(r"\w[\w.-]*\.safetensors", re.ASCII)
_MAX_DOCUMENT_BYTES = 64 * 2**20  # SmolLM3's tokenizer.json is over the limit for a user's text
_TYPES = gguf.GGMLQuantizationType
_SOURCE_TYPES = {"BF16": _TYPES.BF16, "F16": _TYPES.F16, "F32": _TYPES.F32}


@dataclass(frozen=True)
class Checkpoint:
    """A repository's files, each downloaded when it is read. A fault in one raises ValueError."""

    names: Collection[str]
    fetch: Callable[[str], Path]
    """Downloads one of `names`, and returns its path."""

    @property
    def is_complete(self) -> bool:
        """Whether there is a config, a tokenizer, and safetensors either whole or in shards."""
        has_weights = _WEIGHTS in self.names or _INDEX in self.names
        return has_weights and all(name in self.names for name in _DOCUMENTS)

    def document(self, name: str) -> Json:
        """Parse one of the JSON files."""
        path = self.fetch(name)
        if path.stat().st_size > _MAX_DOCUMENT_BYTES:
            raise ValueError(f"its {name} is too large")
        document = jsonio.loads(path.read_text(encoding="utf-8-sig"), name)
        if not isinstance(document, dict):
            raise ValueError(f"its {name} is not a JSON object")
        return document

    def chat_template(self, tokenizer_config: Json) -> str:
        """The chat template, or "" if there is none. As in transformers, a file of its own wins."""
        if _TEMPLATE in self.names:
            return files.read_file(self.fetch(_TEMPLATE))
        template = tokenizer_config.get("chat_template", "")
        if not isinstance(template, str):
            raise ValueError("its chat template differs")
        return template

    def tensors(self, shapes: Shapes) -> dict[str, LocalTensor]:
        """Download the weights, check them against `shapes`, and return those tensors by name."""
        found: dict[str, LocalTensor] = {}
        for shard in self._shards(shapes):
            held = SafetensorsLocal(self.fetch(shard)).tensors
            if repeated := held.keys() & found.keys():
                raise ValueError(f"its tensor {min(repeated)} is in two shards")
            found |= held
        _check_names(found, shapes)
        for name, shape in shapes.items():
            _check_tensor(name, found[name], shape)
        return {name: found[name] for name in sorted(shapes)}

    def _shards(self, shapes: Shapes) -> list[str]:
        """The files that hold the weights. An index is checked before any of them is downloaded."""
        if _WEIGHTS in self.names:
            return [_WEIGHTS]
        shard_of = self.document(_INDEX)["weight_map"]
        _check_names(shard_of, shapes)
        shards = sorted(set(shard_of.values()))
        for shard in shards:
            if not _SHARD.fullmatch(shard) or shard not in self.names:
                raise ValueError(f"its index names {shard!r}, which is not a shard beside it")
        return shards


def _check_names(names: Collection[str], shapes: Shapes) -> None:
    """Refuse a missing or an extra tensor. Tied embeddings may have a spare copy as `lm_head`."""
    if extra := set(names) - {*shapes, "lm_head.weight"}:
        raise ValueError(f"its tensor {min(extra)!r} is unfamiliar")
    if missing := set(shapes) - set(names):
        raise ValueError(f"it lacks the tensor {min(missing)}")


def _check_tensor(name: str, tensor: LocalTensor, shape: tuple[int, ...]) -> None:
    """Refuse a tensor of another type or shape, or one whose data is not all there."""
    if tensor.dtype not in _SOURCE_TYPES or tensor.shape != shape:
        raise ValueError(f"its tensor {name} has an unfamiliar type or shape")
    data = tensor.data_range
    byte_shape = gguf.quant_shape_to_byte_shape(shape, _SOURCE_TYPES[tensor.dtype])
    is_in_file = data.offset + data.size <= data.filename.stat().st_size
    if data.size != np.prod(byte_shape) or not is_in_file:
        raise ValueError(f"its tensor {name} is damaged")


def slices(tensor: LocalTensor, rows: int) -> Iterator[NDArray[np.float32]]:
    """Read a tensor as F32, at most `rows` rows at a time. A vector is one row."""
    kind = _SOURCE_TYPES[tensor.dtype]
    data = tensor.data_range
    row_bytes = gguf.quant_shape_to_byte_shape(tensor.shape, kind)[-1]
    slice_bytes = rows * row_bytes
    with data.filename.open("rb") as file:
        file.seek(data.offset)
        for start in range(0, data.size, slice_bytes):
            piece = file.read(min(slice_bytes, data.size - start))
            raw_rows = np.frombuffer(piece, np.uint8).reshape(-1, row_bytes)
            yield gguf.dequantize(raw_rows, kind)
