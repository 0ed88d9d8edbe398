"""Models that the benchmarks make from downloaded ones, and keep for next time."""

import ctypes
import os
import tempfile
from pathlib import Path

import gguf
import numpy as np

from dial.llama.native import lib
from dial.models import names

LARGE = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
VOCABULARY = 151_936


def _kept(name, make):
    path = Path(tempfile.gettempdir(), f"dial-benchmarks-{os.getuid()}", name)
    if not path.exists():
        path.parent.mkdir(mode=0o700, exist_ok=True)
        make(path.with_suffix(".part"))
        path.with_suffix(".part").rename(path)
    return path


def large():
    """The 1.7B model, requantised to Q4_K_M."""

    def make(path):
        params = lib.llama_model_quantize_default_params()
        params.ftype, params.allow_requantize = lib.LLAMA_FTYPE_MOSTLY_Q4_K_M, True
        paths = map(os.fsencode, (names.resolve(LARGE), path))
        assert not lib.llama_model_quantize(*paths, ctypes.byref(params))

    return _kept("smollm2-1.7b-q4_k_m.gguf", make)


def padded():
    """The 135M model with a large model's vocabulary. Each added token has the mean embedding."""

    def make(path):
        source = gguf.GGUFReader(names.resolve("smollm2-135m"))
        added = VOCABULARY - len(source.fields["tokenizer.ggml.tokens"].data)
        more = {
            "tokenizer.ggml.tokens": [f"<unused{number}>" for number in range(added)],
            "tokenizer.ggml.token_type": [int(gguf.TokenType.UNUSED)] * added,
        }
        writer = gguf.GGUFWriter(path, "llama")
        for key, field in source.fields.items():
            if not key.startswith(("GGUF.", "general.architecture", "llama.vocab_size")):
                value = field.contents() + more[key] if key in more else field.contents()
                writer.add_key_value(key, value, *field.types)
        for tensor in source.tensors:
            data, kind = tensor.data, tensor.tensor_type
            if tensor.name == "token_embd.weight":
                mean = gguf.dequantize(data, kind).mean(axis=0, keepdims=True)
                data = np.vstack([data, gguf.quantize(mean, kind).repeat(added, axis=0)])
            writer.add_tensor(tensor.name, data, raw_dtype=kind)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()

    return _kept("smollm2-135m-padded.gguf", make)
