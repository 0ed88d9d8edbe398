"""The tensors of a GGUF file, from its header alone."""

import os
import re
from collections.abc import Iterator
from ctypes import POINTER, Structure, c_bool, c_char_p, c_int, c_int64, c_size_t, c_void_p
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from dial.llama.native import ggml
from dial.models import filenames

_TABLES = ("token_embd", "position_embd", "token_types", "per_layer_token_embd")


@dataclass(frozen=True)
class Tensor:
    name: str
    type: str
    size: int
    is_multiplied: bool
    """Whether it is a matrix that a decode multiplies by, and not a vector or a table."""

    @property
    def layer(self) -> int | None:
        block = re.match(r"blk\.(\d+)\.", self.name)
        return int(block[1]) if block else None

    @property
    def is_table(self) -> bool:
        """Whether it belongs to the input layer, which llama.cpp keeps on the CPU."""
        return self.name.partition(".")[0] in _TABLES


class _Params(Structure):
    _fields_ = (("no_alloc", c_bool), ("ctx", c_void_p))


def read(path: Path) -> list[Tensor]:
    """List a model's tensors. A damaged file gives none, and loading it will say what is wrong."""
    tensors = [tensor for part in filenames.part_paths(path) for tensor in _read_part(part)]
    # With no output matrix, the embedding table is multiplied in its place.
    tied = all(tensor.name != "output.weight" for tensor in tensors)
    return [
        replace(each, is_multiplied=tied and each.name == "token_embd.weight")
        if each.is_table
        else each
        for each in tensors
    ]


def read_adapter(path: Path) -> list[Tensor]:
    """List the matrices of a LoRA adapter. llama.cpp ignores anything else that is in it."""
    return [
        replace(each, is_multiplied=True)
        for each in _read_part(path)
        if each.name.endswith((".lora_a", ".lora_b"))
    ]


def _read_part(path: Path) -> Iterator[Tensor]:
    def getter(what: str, result: Any) -> Any:
        return ggml("ggml-base", f"gguf_get_tensor_{what}", result, c_void_p, c_int64)

    open_header = ggml("ggml-base", "gguf_init_from_file", c_void_p, c_char_p, _Params)
    free_header = ggml("ggml-base", "gguf_free", None, c_void_p)
    count = ggml("ggml-base", "gguf_get_n_tensors", c_int64, c_void_p)
    type_name = ggml("ggml-base", "ggml_type_name", c_char_p, c_int)
    name_of = getter("name", c_char_p)
    type_of = getter("type", c_int)
    size_of = getter("size", c_size_t)
    shape_of = getter("ne", POINTER(c_int64))

    header = open_header(os.fsencode(path), _Params(no_alloc=True))
    if not header:
        return
    try:
        for index in range(count(header)):
            rows = shape_of(header, index)[1]
            yield Tensor(
                name=name_of(header, index).decode(errors="replace"),
                type=type_name(type_of(header, index)).decode().upper(),
                size=size_of(header, index),
                is_multiplied=rows > 1,
            )
    finally:
        free_header(header)
