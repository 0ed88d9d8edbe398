"""Real GGUF models, small enough for llama.cpp to load in milliseconds.

A table model is a one-layer Llama whose layer is all zeros, so its logits depend on the last
token alone and a test knows the exact right answer. Prompts are read one byte per token, and a
token with no row is followed by END. A random model attends to its whole context, so only it can
catch a wrong fork or rewind.
"""

import ctypes

import gguf
import numpy as np

from dial.llama.native import lib

END, TURN_START, TURN_END = CONTROL = b"<|endoftext|>", b"<|im_start|>", b"<|im_end|>"
IMPOSSIBLE = -1e4
CHATML = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
BASE = [*(bytes([byte]) for byte in range(256)), *CONTROL, b"\x00\x00"]


def table_model(
    path,
    table,
    context=512,
    template=None,
    metadata=None,
    bos=False,
    sentencepiece=False,
    **options,
):
    """`table[a][b]` is the probability that token `b` follows token `a`.

    `special` maps further tokens to their `gguf.TokenType`.
    """
    named = [token for before, row in table.items() for token in (before, *row)]
    special = options.pop("special", {})
    vocabulary = list(dict.fromkeys([*BASE, *special, *named]))
    width = -(-len(vocabulary) // 64) * 64
    logits = np.full((len(vocabulary), width), IMPOSSIBLE)
    for column, before in enumerate(vocabulary):
        for after, probability in table.get(before, {END: 1.0}).items():
            logits[vocabulary.index(after), column] = np.log(probability)
    tensors = {
        "token_embd": np.eye(len(vocabulary), width),
        "output_norm": np.full(width, width**-0.5),  # undoes the RMS norm of a one-hot vector
        "output": logits,
        **_attention_layer(0, width, np.zeros),
    }
    writer = _writer(path, options.pop("architecture", "llama"), context, width, 1, **options)
    if sentencepiece:
        _add_sentencepiece(writer, vocabulary)
    else:
        _add_byte_pairs(writer, vocabulary, special)
    _add_specials(writer, vocabulary, template, bos)
    for key, value in (metadata or {}).items():
        if isinstance(value, list):
            writer.add_array(key, value)
        else:
            writer.add_key_value(key, value, gguf.GGUFValueType.get_type(value))
    return _finish(writer, tensors, path)


def random_model(
    path, kind="llama", quant="Q8_0", long_rope=None, window=16, odd_one=None, width=128, added=None
):
    """`kind` is llama, gemma2 (a sliding window), mamba (recurrent), lfm2 (hybrid) or moe.

    `long_rope` is the context size past which the model encodes positions in another way.
    `odd_one` names a tensor to keep in F32. `added` maps names to what to add to those tensors.
    """
    random, layers = np.random.default_rng(0), 2

    def noise(shape):
        return random.normal(0, 1.5 / shape[-1] ** 0.5, shape)

    tensors = {"token_embd": noise((len(BASE), width)) * 3, "output_norm": np.ones(width)}
    writer = _writer(path, "llama" if kind == "moe" else kind, 32_768, width, layers)
    for layer in range(layers):
        make = {"mamba": _mamba_layer, "lfm2": _hybrid_layer, "moe": _expert_layer}.get(
            kind, _attention_layer
        )
        tensors |= make(layer, width, noise)
        if kind == "gemma2":
            norms = ("post_attention_norm", "post_ffw_norm")
            tensors |= {f"blk.{layer}.{norm}": np.ones(width) for norm in norms}
    if kind == "lfm2":
        writer.add_shortconv_l_cache(3)
        tensors["token_embd_norm"] = tensors.pop("output_norm")
    if kind == "moe":
        writer.add_expert_count(4)
        writer.add_expert_used_count(2)
    if long_rope:
        writer.add_rope_scaling_type(gguf.RopeScalingType.LONGROPE)
        writer.add_rope_scaling_orig_ctx_len(long_rope)
        tensors |= {"rope_factors_short": np.ones(32), "rope_factors_long": np.full(32, 8.0)}
    if kind == "gemma2":
        writer.add_sliding_window(window)
    else:
        tensors["output"] = noise((len(BASE), width))
        tensors["output"][256:259] = 0  # so that it seldom ends
    if kind == "mamba":
        writer.add_ssm_conv_kernel(4)
        writer.add_ssm_inner_size(2 * width)
        writer.add_ssm_state_size(16)
        writer.add_ssm_time_step_rank(8)
        quant = None
    elif quant != "F32":
        writer.add_file_type(gguf.LlamaFileType[f"MOSTLY_{quant}"])
    _add_byte_pairs(writer, BASE, {})
    _add_specials(writer, BASE, CHATML, bos=False)
    for name, change in (added or {}).items():
        tensors[name] = tensors[name] + change
    return _finish(writer, tensors, path, quant, odd_one)


def adapter(path, pairs, architecture="llama", alpha=0.0, quant="F32"):
    """A LoRA adapter. `pairs` maps a tensor's name to (A, B), and it adds B @ A to that tensor."""
    writer = gguf.GGUFWriter(path, architecture)
    writer.add_type("adapter")
    writer.add_string("adapter.type", "lora")
    writer.add_float32("adapter.lora.alpha", alpha)
    kind = gguf.GGMLQuantizationType[quant]
    for name, pair in pairs.items():
        for letter, matrix in zip("ab", pair, strict=True):
            data = gguf.quantize(matrix.astype(np.float32), kind)
            writer.add_tensor(f"{name}.weight.lora_{letter}", data, raw_dtype=kind)
    return _finish(writer, {}, path)


def k_quant_model(path):
    """A random model, quantised by llama.cpp to Q4_K_M. Its rows must be 256 wide for that."""
    source = random_model(path.with_suffix(".source"), quant="F16", width=256)
    params = lib.llama_model_quantize_default_params()
    params.ftype = lib.LLAMA_FTYPE_MOSTLY_Q4_K_M
    assert not lib.llama_model_quantize(bytes(source), bytes(path), ctypes.byref(params))
    return path


def _attention_layer(layer, width, fill):
    shapes = {
        "attn_q": (width, width),
        "attn_k": (64, width),
        "attn_v": (64, width),
        "attn_output": (width, width),
        "ffn_gate": (32, width),
        "ffn_up": (32, width),
        "ffn_down": (width, 32),
    }
    norms = {f"blk.{layer}.{name}": np.ones(width) for name in ("attn_norm", "ffn_norm")}
    return norms | {f"blk.{layer}.{name}": fill(shape) for name, shape in shapes.items()}


def _hybrid_layer(layer, width, fill):
    """A short convolution in the first layer, and attention in the others."""
    tensors = _attention_layer(layer, width, fill)
    if layer:
        return tensors | {f"blk.{layer}.attn_{x}_norm": np.ones(64) for x in "qk"}
    shapes = {"conv": (width, 3), "in_proj": (3 * width, width), "out_proj": (width, width)}
    kept = {name: each for name, each in tensors.items() if "ffn" in name or "norm" in name}
    return kept | {f"blk.0.shortconv.{name}": fill(shape) for name, shape in shapes.items()}


def _expert_layer(layer, width, fill):
    tensors = _attention_layer(layer, width, fill)
    for part in ("gate", "up", "down"):
        shape = tensors.pop(f"blk.{layer}.ffn_{part}").shape
        tensors[f"blk.{layer}.ffn_{part}_exps"] = fill((4, *shape))
    return tensors | {f"blk.{layer}.ffn_gate_inp": fill((4, width))}


def _mamba_layer(layer, width, fill):
    inner = 2 * width
    tensors = {
        "attn_norm": np.ones(width),
        "ssm_in": fill((2 * inner, width)),
        "ssm_conv1d": fill((inner, 4)),
        "ssm_conv1d.bias": np.zeros(inner),
        "ssm_x": fill((40, inner)),
        "ssm_dt": fill((inner, 8)),
        "ssm_dt.bias": np.zeros(inner),
        "ssm_a": np.full((inner, 16), -0.1),
        "ssm_d": np.ones(inner),
        "ssm_out": fill((width, inner)),
    }
    return {f"blk.{layer}.{name}": tensor for name, tensor in tensors.items()}


def _writer(path, architecture, context, width, layers, **options):
    writer = gguf.GGUFWriter(path, architecture, **options)
    writer.add_name("tiny")
    writer.add_context_length(context)
    writer.add_embedding_length(width)
    writer.add_block_count(layers)
    writer.add_feed_forward_length(32)
    if architecture != "mamba":
        writer.add_head_count(width // 64)
        writer.add_head_count_kv([0, 1] if architecture == "lfm2" else 1)
    writer.add_layer_norm_rms_eps(1e-12)
    return writer


def _add_byte_pairs(writer, vocabulary, special):
    printable = [*range(33, 127), *range(161, 173), *range(174, 256)]
    hidden = [byte for byte in range(256) if byte not in printable]
    letter = {b: chr(b) for b in printable} | {b: chr(256 + i) for i, b in enumerate(hidden)}
    kinds = gguf.TokenType
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("gpt-2")
    special = dict.fromkeys(CONTROL, kinds.CONTROL) | special
    writer.add_token_list(
        [t.decode() if t in special else "".join(map(letter.get, t)) for t in vocabulary]
    )
    writer.add_token_types([special.get(token, kinds.NORMAL) for token in vocabulary])
    writer.add_token_merges([f"{letter[0]} {letter[0]}"])  # llama.cpp wants at least one merge


def _add_sentencepiece(writer, vocabulary):
    """Like Llama 2's: it puts a space before a text, and falls back on bytes."""
    kinds = gguf.TokenType

    def entry(token):
        if token in CONTROL:
            return token.decode(), kinds.CONTROL
        if len(token) == 1 and not 32 <= token[0] < 127:
            return f"<0x{token[0]:02X}>", kinds.BYTE
        return token.decode().replace(" ", "▁"), kinds.NORMAL

    spellings, types = zip(*map(entry, vocabulary), strict=True)
    writer.add_tokenizer_model("llama")
    writer.add_token_list(spellings)
    writer.add_token_types(types)
    writer.add_token_scores([0.0] * len(vocabulary))
    writer.add_unk_token_id(len(BASE) - 1)


def _add_specials(writer, vocabulary, template, bos):
    writer.add_bos_token_id(vocabulary.index(END))
    writer.add_eos_token_id(vocabulary.index(END))
    writer.add_add_bos_token(bos)
    if template:
        writer.add_chat_template(template)


def _finish(writer, tensors, path, quant=None, odd_one=None):
    for name, tensor in tensors.items():
        quantised = quant and tensor.ndim > 1 and tensor.shape[-1] % 32 == 0 and name != odd_one
        name += "" if name.endswith(("bias", "ssm_a", "ssm_d")) else ".weight"
        kind = gguf.GGMLQuantizationType[quant if quantised else "F32"]
        writer.add_tensor(name, gguf.quantize(tensor.astype(np.float32), kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path
