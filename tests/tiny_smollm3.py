"""A tiny random SmolLM3 as transformers would save it, and its forward pass in NumPy."""

import json

import gguf
import numpy as np

WIDTH, FFN_WIDTH, HEADS, KV_HEADS, HEAD_SIZE = 128, 96, 4, 2, 32
ROPE_LAYERS = (1, 1, 1, 0, 1)
THETA, EPSILON = 500.0, 1e-6
INDEX = "model.safetensors.index.json"
SHARDS = ("model-00001-of-00002.safetensors", "model-00002-of-00002.safetensors")

# No merge leads to "river", and "1234" is longer than the pre-tokenizer lets a number be.
WORDS = ["12", "123", "1234", "river"]
MERGES = [["1", "2"], ["12", "3"], ["123", "4"]]
SPECIAL = ["<|begin_of_text|>", "<|im_start|>", "<|im_end|>"]
ADDED = [*SPECIAL, "<think>", "</think>", "<tool_call>"]
IDS = {text: token for token, text in enumerate([*WORDS, *ADDED], 256)}
VOCABULARY_SIZE = 256 + len(IDS)
TEMPLATE = "{% for m in messages %}<|im_start|>{{ m.content }}<|im_end|>{% endfor %}─"


def repository():
    """The model's files by name, in a form that a test can change before `encoded` saves them."""
    tensors = list(weights().items())
    shards = {SHARDS[0]: dict(tensors[:20]), SHARDS[1]: dict(tensors[20:])}
    shard_of = {name: shard for shard, held in shards.items() for name in held}
    return shards | {
        INDEX: {"weight_map": shard_of},
        "config.json": _config(),
        "tokenizer.json": _tokenizer(),
        "tokenizer_config.json": {"bos_token": None, "eos_token": "<|im_end|>"},
        "chat_template.jinja": TEMPLATE.encode(),
    }


def encoded(name, content):
    """The bytes of one of the repository's files."""
    if isinstance(content, bytes):
        return content
    if name.endswith(".safetensors"):
        return _safetensors(content)
    return json.dumps(content).encode()


def _safetensors(tensors):
    header = {}
    data = b""
    for name, tensor in tensors.items():
        start = len(data)
        data += gguf.quantize(tensor, gguf.GGMLQuantizationType.BF16).tobytes()
        header[name] = {"dtype": "BF16", "shape": tensor.shape, "data_offsets": [start, len(data)]}
    text = json.dumps(header).encode()
    return len(text).to_bytes(8, "little") + text + data


def _config():
    return {
        "architectures": ["SmolLM3ForCausalLM"],
        "bos_token_id": IDS["<|begin_of_text|>"],
        "eos_token_id": IDS["<|im_end|>"],
        "hidden_act": "silu",
        "hidden_size": WIDTH,
        "intermediate_size": FFN_WIDTH,
        "layer_types": ["full_attention"] * len(ROPE_LAYERS),
        "max_position_embeddings": 512,
        "no_rope_layer_interval": 4,
        "no_rope_layers": list(ROPE_LAYERS),
        "num_attention_heads": HEADS,
        "num_hidden_layers": len(ROPE_LAYERS),
        "num_key_value_heads": KV_HEADS,
        "rms_norm_eps": EPSILON,
        "rope_scaling": None,
        "rope_theta": THETA,
        "sliding_window": None,
        "tie_word_embeddings": True,
        "vocab_size": VOCABULARY_SIZE,
    }


def _tokenizer():
    """A byte-level BPE tokenizer, in which each byte's token id is its value."""
    printable = [*range(33, 127), *range(161, 173), *range(174, 256)]
    hidden = [byte for byte in range(256) if byte not in printable]
    vocabulary = {chr(byte): byte for byte in printable}
    vocabulary |= {chr(256 + place): byte for place, byte in enumerate(hidden)}
    vocabulary |= {word: IDS[word] for word in WORDS}
    regex = (
        r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}|"
        r" ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
    )
    steps = [
        {"type": "Split", "pattern": {"Regex": regex}, "behavior": "Isolated", "invert": False},
        {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True, "use_regex": False},
    ]
    return {
        "added_tokens": [
            {"id": IDS[text], "content": text, "special": text in SPECIAL} for text in ADDED
        ],
        "pre_tokenizer": {"type": "Sequence", "pretokenizers": steps},
        "post_processor": {
            "type": "TemplateProcessing",
            "single": [{"Sequence": {"id": "A", "type_id": 0}}],
        },
        "model": {"type": "BPE", "ignore_merges": True, "vocab": vocabulary, "merges": MERGES},
    }


def weights():
    """The model's tensors, which are the same on every call."""
    random = np.random.default_rng(0)
    matrices = {
        "self_attn.q_proj": (WIDTH, WIDTH),
        "self_attn.k_proj": (KV_HEADS * HEAD_SIZE, WIDTH),
        "self_attn.v_proj": (KV_HEADS * HEAD_SIZE, WIDTH),
        "self_attn.o_proj": (WIDTH, WIDTH),
        "mlp.gate_proj": (FFN_WIDTH, WIDTH),
        "mlp.up_proj": (FFN_WIDTH, WIDTH),
        "mlp.down_proj": (WIDTH, FFN_WIDTH),
    }
    tensors = {
        "embed_tokens": random.normal(0, WIDTH**-0.5, (VOCABULARY_SIZE, WIDTH)),
        "norm": random.uniform(0.5, 1.5, WIDTH),
    }
    for layer in range(len(ROPE_LAYERS)):
        for part in ("input_layernorm", "post_attention_layernorm"):
            tensors[f"layers.{layer}.{part}"] = random.uniform(0.5, 1.5, WIDTH)
        for part, shape in matrices.items():
            tensors[f"layers.{layer}.{part}"] = random.normal(0, shape[1] ** -0.5, shape)
    return {f"model.{name}.weight": each.astype(np.float32) for name, each in tensors.items()}


def logits(tokens, rope_layers=ROPE_LAYERS, output=None):
    """The logits after each token. `output` is the output layer, if it is not the embeddings."""
    tensors = weights()
    embeddings = tensors["model.embed_tokens.weight"]
    state = embeddings[tokens]
    for number, has_rope in enumerate(rope_layers):
        prefix = f"model.layers.{number}."
        layer = {name.split(".")[-2]: tensors[name] for name in tensors if name.startswith(prefix)}
        state = state + _attention(layer, _norm(state, layer["input_layernorm"]), has_rope)
        state = state + _feed_forward(layer, _norm(state, layer["post_attention_layernorm"]))
    if output is None:
        output = embeddings
    return _norm(state, tensors["model.norm.weight"]) @ output.T


def _norm(state, scale):
    return scale * state / np.sqrt((state**2).mean(-1, keepdims=True) + EPSILON)


def _feed_forward(layer, state):
    gate = state @ layer["gate_proj"].T
    silu = gate / (1 + np.exp(-gate))
    return (silu * (state @ layer["up_proj"].T)) @ layer["down_proj"].T


def _attention(layer, state, has_rope):
    length = len(state)

    def heads(projection):
        """Project the state to (HEADS, length, HEAD_SIZE), repeating any shared heads."""
        split = (state @ layer[projection].T).reshape(length, -1, HEAD_SIZE).swapaxes(0, 1)
        return split.repeat(HEADS // len(split), axis=0)

    queries = heads("q_proj")
    keys = heads("k_proj")
    if has_rope:
        queries = _rope(queries)
        keys = _rope(keys)
    scores = queries @ keys.swapaxes(1, 2) / np.sqrt(HEAD_SIZE)
    shares = np.tril(np.exp(scores))
    shares /= shares.sum(-1, keepdims=True)
    mixed = shares @ heads("v_proj")
    return mixed.swapaxes(0, 1).reshape(length, WIDTH) @ layer["o_proj"].T


def _rope(heads):
    """Rotate as transformers does, pairing each head's first half with its second."""
    frequencies = THETA ** -(np.arange(0, HEAD_SIZE, 2) / HEAD_SIZE)
    angles = np.outer(np.arange(heads.shape[1]), frequencies)
    first, second = np.split(heads, 2, axis=-1)
    turned = (first + 1j * second) * np.exp(1j * angles)
    return np.concatenate([turned.real, turned.imag], axis=-1)
