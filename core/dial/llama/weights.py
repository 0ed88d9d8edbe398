"""A model file loaded into llama.cpp, and what it says of itself."""

import ctypes
import os
from functools import cached_property
from pathlib import Path

from dial.errors import InputError
from dial.llama.native import complaint, guarded, lib
from dial.models import inspect

_INVARIANT_TYPES = ("Q8_0", "Q4_0")


class Weights:
    def __init__(self, path: Path, gpu_layers: int | None) -> None:
        inspect.check(path)
        params = lib.llama_model_default_params()
        params.n_gpu_layers = -1 if gpu_layers is None else min(gpu_layers, 2**31 - 1)
        with guarded() as interrupts:
            params.progress_callback = lib.llama_progress_callback(lambda *_: not interrupts)
            self.pointer = lib.llama_model_load_from_file(os.fsencode(path), params)
        if not self.pointer:
            raise inspect.explain(path, complaint())
        self.architecture = self.metadata("general.architecture") or ""
        try:
            self._check_writes_text(path)
        except InputError:
            self.close()
            raise
        self.context: int = lib.llama_model_n_ctx_train(self.pointer)
        self.parameters: int = lib.llama_model_n_params(self.pointer)
        self.on_gpu = bool(params.n_gpu_layers and lib.llama_supports_gpu_offload())
        self.recurrent = bool(
            lib.llama_model_is_recurrent(self.pointer) or lib.llama_model_is_hybrid(self.pointer)
        )

    def _check_writes_text(self, path: Path) -> None:
        inspect.check_writes_text(path, self.metadata)
        if lib.llama_model_has_encoder(self.pointer) or lib.llama_model_is_diffusion(self.pointer):
            raise InputError(
                f"{path} is a {self.architecture} model, which does not write token by token."
            )

    def check_open(self) -> None:
        if not self.pointer:
            raise InputError("the model is closed.")

    def metadata(self, key: str) -> str | None:
        self.check_open()
        size = lib.llama_model_meta_val_str(self.pointer, key.encode(), None, 0)
        if size < 0:
            return None
        buffer = ctypes.create_string_buffer(size + 1)
        lib.llama_model_meta_val_str(self.pointer, key.encode(), buffer, size + 1)
        return buffer.value.decode(errors="replace")

    @property
    def quant(self) -> str:
        number = self.metadata("general.file_type")
        for name, value in vars(lib).items():
            if (
                name.startswith(("LLAMA_FTYPE_MOSTLY_", "LLAMA_FTYPE_ALL_"))
                and str(value) == number
            ):
                return str(name.split("_", 3)[3])
        return "unknown"

    @property
    def bytes_per_token(self) -> int:
        """What a token takes in the KV cache, as 16-bit keys and values."""
        heads = lib.llama_model_n_head(self.pointer)
        usual = lib.llama_model_n_embd(self.pointer) // max(1, heads)
        sizes = (
            self.metadata(f"{self.architecture}.attention.{x}_length") for x in ("key", "value")
        )
        width = sum(int(size or usual) for size in sizes) * lib.llama_model_n_head_kv(self.pointer)
        return int(2 * width * lib.llama_model_n_layer(self.pointer))

    @property
    def long_rope(self) -> int | None:
        """The context size past which LongRoPE changes every position's encoding."""
        size = self.metadata(f"{self.architecture}.rope.scaling.original_context_length")
        scaling = self.metadata(f"{self.architecture}.rope.scaling.type")
        return int(size) if size and scaling in (None, "longrope") else None

    @cached_property
    def batch_invariant(self) -> bool:
        """Whether a row's logits are the same, bit for bit, whatever is decoded beside it."""
        experts = self.metadata(f"{self.architecture}.expert_count") not in (None, "0")
        varies = self.on_gpu or self.recurrent or experts or self.long_rope
        return self.quant in _INVARIANT_TYPES and not varies

    def close(self) -> None:
        if self.pointer:
            with guarded():
                lib.llama_model_free(self.pointer)
                self.pointer = None
