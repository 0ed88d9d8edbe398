"""The families of models that dial converts, and the checks that a model belongs to one.

A wrong conversion still loads and writes plausible text, so anything unfamiliar is refused. Each
check raises ValueError, naming the first part of the model that differs.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import gguf

from dial.jsonio import Json

Shapes = dict[str, tuple[int, ...]]


@dataclass(frozen=True)
class Family:
    """What llama.cpp calls a family's network and tokenizer, and what it assumes about them."""

    name: str
    model_class: str
    """The class in transformers, which config.json lists under `architectures`."""
    architecture: gguf.MODEL_ARCH
    no_rope_interval: int | None
    """With 4, every fourth layer has no RoPE. A GGUF file cannot change this pattern."""
    tied_by_default: bool
    """Whether the output layer is the embedding matrix, where config.json does not say."""
    pre_tokenizer: str
    """llama.cpp's name for the next two fields together."""
    pre_tokenizer_steps: list[Json]
    ignore_merges: bool
    """Whether a word that is in the vocabulary is one token, whatever the merges would make."""


_LLAMA3_WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
_BYTE_LEVEL = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True}
_TEXT_ALONE = [{"Sequence": {"id": "A", "type_id": 0}}]

FAMILIES = (
    Family(
        name="SmolLM2",
        model_class="LlamaForCausalLM",
        architecture=gguf.MODEL_ARCH.LLAMA,
        no_rope_interval=None,
        tied_by_default=False,
        pre_tokenizer="smollm",
        pre_tokenizer_steps=[
            {"type": "Digits", "individual_digits": True},
            _BYTE_LEVEL | {"use_regex": True},
        ],
        ignore_merges=False,
    ),
    Family(
        name="SmolLM3",
        model_class="SmolLM3ForCausalLM",
        architecture=gguf.MODEL_ARCH.SMOLLM3,
        no_rope_interval=4,
        tied_by_default=True,
        pre_tokenizer="llama-bpe",
        pre_tokenizer_steps=[
            {
                "type": "Split",
                "pattern": {"Regex": _LLAMA3_WORDS},
                "behavior": "Isolated",
                "invert": False,
            },
            _BYTE_LEVEL | {"use_regex": False},
        ],
        ignore_merges=True,
    ),
)


def family_of(config: Json) -> Family:
    """Find the family that a config.json names."""
    for family in FAMILIES:
        if config.get("architectures") == [family.model_class]:
            return family
    raise ValueError("its architecture differs")


def head_size(config: Json) -> int:
    """The width of one attention head."""
    return int(config["hidden_size"] // config["num_attention_heads"])


def check_network(family: Family, config: Json) -> None:
    """Refuse a config.json that describes another network than llama.cpp would run."""
    rope_changes = ("rope_scaling", "rope_interleaved", "rope_parameters")
    rotates_whole_heads = config.get("partial_rotary_factor", 1) == 1
    has_window = _sets_any(config, "sliding_window", "use_sliding_window")
    layer_types = set(config.get("layer_types") or ())
    _require(
        {
            "activation": config.get("hidden_act") == "silu",
            "RoPE": rotates_whole_heads and not _sets_any(config, *rope_changes),
            "pattern of layers without RoPE": _has_usual_rope_layers(family, config),
            "attention window": not has_window and layer_types <= {"full_attention"},
            "head size": config.get("head_dim") in (None, head_size(config)),
            "use of biases": not _sets_any(config, "attention_bias", "mlp_bias"),
        }
    )


def _has_usual_rope_layers(family: Family, config: Json) -> bool:
    """Whether the layers without RoPE are those that llama.cpp assumes for this family."""
    interval = family.no_rope_interval
    listed = config.get("no_rope_layers")  # despite the name, 1 marks a layer that has RoPE
    if listed is None:
        return bool(config.get("no_rope_layer_interval", interval) == interval)
    numbers = range(1, config["num_hidden_layers"] + 1)
    assumed = [interval is None or number % interval != 0 for number in numbers]
    return bool(listed == assumed)


def check_tokenizer(family: Family, tokenizer: Json, tokenizer_config: Json) -> None:
    """Refuse a tokenizer that would split some text otherwise than llama.cpp does."""
    model = tokenizer["model"]
    steps = (tokenizer.get("pre_tokenizer") or {}).get("pretokenizers")
    splits_alike = (
        model.get("type") == "BPE"
        and not _sets_any(model, "byte_fallback", "continuing_subword_prefix", "end_of_word_suffix")
        and bool(model.get("ignore_merges")) == family.ignore_merges
        and not tokenizer.get("normalizer")
        and steps == family.pre_tokenizer_steps
    )
    added_match_exactly = not any(
        _sets_any(added, "lstrip", "rstrip", "single_word") for added in tokenizer["added_tokens"]
    )
    _require(
        {
            "tokenizer": splits_alike and added_match_exactly,
            "use of BOS or EOS": not _adds_tokens(tokenizer, tokenizer_config),
        }
    )


def _adds_tokens(tokenizer: Json, tokenizer_config: Json) -> bool:
    """Whether the tokenizer may put a token of its own before or after a text."""
    if _sets_any(tokenizer_config, "add_bos_token", "add_eos_token"):
        return True
    processor = tokenizer.get("post_processor")
    if not processor or processor["type"] == "ByteLevel":
        return False
    return bool(processor["type"] != "TemplateProcessing" or processor["single"] != _TEXT_ALONE)


def tensor_shapes(family: Family, config: Json) -> Shapes:
    """List the tensors that the GGUF file needs, by their names in transformers."""
    width = config["hidden_size"]
    ffn_width = config["intermediate_size"]
    kv_width = config["num_key_value_heads"] * head_size(config)
    shapes: Shapes = {
        "model.embed_tokens.weight": (config["vocab_size"], width),
        "model.norm.weight": (width,),
    }
    if not config.get("tie_word_embeddings", family.tied_by_default):
        shapes["lm_head.weight"] = (config["vocab_size"], width)
    in_a_layer: Shapes = {
        "input_layernorm": (width,),
        "self_attn.q_proj": (width, width),
        "self_attn.k_proj": (kv_width, width),
        "self_attn.v_proj": (kv_width, width),
        "self_attn.o_proj": (width, width),
        "post_attention_layernorm": (width,),
        "mlp.gate_proj": (ffn_width, width),
        "mlp.up_proj": (ffn_width, width),
        "mlp.down_proj": (width, ffn_width),
    }
    for layer in range(config["num_hidden_layers"]):
        for part, shape in in_a_layer.items():
            shapes[f"model.layers.{layer}.{part}.weight"] = shape
    return shapes


def _sets_any(document: Json, *keys: str) -> bool:
    return any(document.get(key) for key in keys)


def _require(familiar: Mapping[str, bool]) -> None:
    for part, is_familiar in familiar.items():
        if not is_familiar:
            raise ValueError(f"its {part} differs")
