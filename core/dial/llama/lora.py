"""A LoRA adapter loaded into llama.cpp."""

import ctypes
import os
from pathlib import Path

from dial.errors import DialError, InputError
from dial.llama.native import guarded, lib, logged_error
from dial.models.adapter import Adapter

_REFUSALS = {
    "general.type": "it is not an adapter. If it is a whole model, give it to `model`",
    "adapter.type": "it is an adapter of another kind than LoRA",
    "arch mismatch": "it was made for a model of another architecture",
    "does not exist in base model": "it was made for another model, with other layers",
    "incorrect shape": "it was made for another model, of another size",
    "failed to read": "it is cut short or damaged",
    "file bounds": "it is cut short or damaged",
}
"""Words of llama.cpp's errors, and what each means."""


class Lora:
    """A `llama_adapter_lora`. It belongs to its model, and llama.cpp frees the two together."""

    def __init__(self, model: int, model_path: Path, adapter: Adapter) -> None:
        self._scale = adapter.scale
        with guarded():
            self._pointer = lib.llama_adapter_lora_init(model, os.fsencode(adapter.path))
        refusal = f"{adapter.path} cannot be the `lora` of {model_path}"
        if not self._pointer:
            logged = logged_error()
            if "allocate" in logged:
                raise DialError(f"there is not enough memory to load {adapter.path}.")
            meanings = (meaning for words, meaning in _REFUSALS.items() if words in logged)
            raise InputError(f"{refusal}: {next(meanings, logged)}.")
        if lib.llama_adapter_get_alora_n_invocation_tokens(self._pointer):
            raise InputError(
                f"{refusal}: it is an activated LoRA, which must apply to only part of a prompt."
            )

    def apply_to(self, context: int) -> None:
        """Make this `llama_context` decode with the adapter."""
        adapters = (lib.llama_adapter_lora_p_ctypes * 1)(self._pointer)
        scales = (ctypes.c_float * 1)(self._scale)
        lib.llama_set_adapters_lora(context, adapters, 1, scales)
