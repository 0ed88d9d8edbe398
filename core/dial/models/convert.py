"""Converts safetensors to a Q8_0 GGUF file, a slice at a time and without PyTorch.

Resume files hold a fingerprint of their model, so a model that converts today must keep converting
to the same bytes. That includes the order of the metadata and of the tensors.
"""

import math
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import gguf
import numpy as np
from gguf.utility import LocalTensor
from numpy.typing import NDArray

from dial.errors import InputError
from dial.jsonio import Json
from dial.models import families
from dial.models.checkpoint import Checkpoint, slices
from dial.models.families import Family
from dial.models.progress import DownloadProgress

QUANT = "Q8_0"

_TYPES = gguf.GGMLQuantizationType
_ROTATED = ("q_proj.weight", "k_proj.weight")


def convert(name: str, checkpoint: Checkpoint, target: Path, progress: DownloadProgress) -> None:
    """Write a checkpoint to `target` as GGUF, or refuse it. The weights are downloaded last."""
    try:
        config = checkpoint.document("config.json")
        family = families.family_of(config)
        families.check_network(family, config)
        with closing(gguf.GGUFWriter(target, gguf.MODEL_ARCH_NAMES[family.architecture])) as writer:
            writer.add_name(name.rpartition("/")[2])
            _add_hyperparameters(writer, config)
            _add_tokenizer(writer, family, config, checkpoint)
            tensors = checkpoint.tensors(families.tensor_shapes(family, config))
            _write_header(writer, family, config, tensors)
        _append_weights(writer, target, tensors, families.head_size(config), progress)
    except KeyError as error:
        raise _refusal(name, f"it lacks {error}") from error
    except ValueError as error:
        raise _refusal(name, str(error)) from error
    except (AttributeError, TypeError, ZeroDivisionError) as error:
        raise _refusal(name, f"its files hold an unexpected value ({error})") from error


def _refusal(name: str, reason: str) -> InputError:
    known = " and ".join(family.name for family in families.FAMILIES)
    return InputError(
        f"cannot convert {name}: {reason}. dial converts only the {known} families; "
        "use a GGUF file of this model."
    )


def _add_hyperparameters(writer: gguf.GGUFWriter, config: Json) -> None:
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
    writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])


def _add_tokenizer(
    writer: gguf.GGUFWriter, family: Family, config: Json, checkpoint: Checkpoint
) -> None:
    """Check the tokenizer, and add it and the chat template to the file's metadata."""
    tokenizer = checkpoint.document("tokenizer.json")
    tokenizer_config = checkpoint.document("tokenizer_config.json")
    families.check_tokenizer(family, tokenizer, tokenizer_config)
    spellings = {token: text for text, token in tokenizer["model"]["vocab"].items()}
    types = dict.fromkeys(spellings, gguf.TokenType.NORMAL)
    for added in tokenizer["added_tokens"]:
        kind = gguf.TokenType.CONTROL if added["special"] else gguf.TokenType.USER_DEFINED
        spellings[added["id"]] = added["content"]
        types[added["id"]] = kind
    ids = range(config["vocab_size"])
    if spellings.keys() != set(ids) or not isinstance(config["eos_token_id"], int):
        raise ValueError("its vocabulary differs")
    merges = tokenizer["model"]["merges"]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(family.pre_tokenizer)
    writer.add_token_list([spellings[token] for token in ids])
    writer.add_token_types([types[token] for token in ids])
    writer.add_token_merges([each if isinstance(each, str) else " ".join(each) for each in merges])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)  # or llama.cpp would add one for llama-bpe
    if template := checkpoint.chat_template(tokenizer_config):
        writer.add_chat_template(template)


def _stored_type(tensor: LocalTensor) -> gguf.GGMLQuantizationType:
    """A tensor's type in the GGUF file: Q8_0 for a matrix, and F32 for a vector."""
    return _TYPES.Q8_0 if len(tensor.shape) == 2 else _TYPES.F32


def _write_header(
    writer: gguf.GGUFWriter, family: Family, config: Json, tensors: dict[str, LocalTensor]
) -> None:
    """Write all that comes before the weights: the metadata, and the list of tensors."""
    names = gguf.get_tensor_name_map(family.architecture, config["num_hidden_layers"])
    for name, tensor in tensors.items():
        renamed = names[name.removesuffix(".weight")] + ".weight"
        kind = _stored_type(tensor)
        size = math.prod(gguf.quant_shape_to_byte_shape(tensor.shape, kind))
        writer.add_tensor_info(renamed, tensor.shape, np.dtype(np.float32), size, kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()


def _append_weights(
    writer: gguf.GGUFWriter,
    target: Path,
    tensors: dict[str, LocalTensor],
    head_size: int,
    progress: DownloadProgress,
) -> None:
    """Add the weights to the file slice by slice, where `writer` would need each tensor whole."""
    total = sum(tensor.data_range.size for tensor in tensors.values())
    done = 0
    with target.open("ab") as file:
        writer.write_padding(file, file.tell())
        for name, tensor in tensors.items():
            for rows in _reordered(name, tensor, head_size):
                file.write(gguf.quantize(rows, _stored_type(tensor)).tobytes())
            writer.write_padding(file, file.tell())
            done += tensor.data_range.size
            progress(f"Converting to {QUANT}", done, total)


def _reordered(name: str, tensor: LocalTensor, head_size: int) -> Iterator[NDArray[np.float32]]:
    """Read a tensor in slices the size of one attention head, with its rows in GGML's order.

    RoPE pairs a head's two halves in transformers, and neighbours in GGML. In a layer without
    RoPE, reordering the queries and the keys alike changes nothing.
    """
    for rows in slices(tensor, head_size):
        if name.endswith(_ROTATED):
            halves = rows.reshape(2, head_size // 2, -1)
            yield halves.swapaxes(0, 1).reshape(rows.shape)
        else:
            yield rows
