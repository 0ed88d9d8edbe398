"""What each field of a case means, under dial's names and other tools'.

A field is used, or refused by name, or only rides along, as a note or a date does.
"""

from collections.abc import Collection, Iterable, Iterator
from difflib import get_close_matches
from functools import lru_cache
from typing import Any

from dial import jsonio
from dial.errors import InputError
from dial.jsonio import Json
from dial.sampling.settings import ALIASES, FLAGS, NAMES, SETTINGS, SPELLINGS
from dial.text.constraint import Constraint

_ALWAYS = (
    "id",
    "prompt",
    "messages",
    "expect",
    "system",
    "seed",
    "max_tokens",
    "stop",
    *NAMES,
    *ALIASES,
)
_ELSEWHERE = {
    "id": ("custom_id",),
    "messages": ("conversations",),
    "system": ("system_prompt", "system_message"),
    "max_tokens": (
        "max_completion_tokens",
        "max_output_tokens",
        "max_new_tokens",
        "n_predict",
        "num_predict",
    ),
    "stop": ("stop_sequences", "stop_strings"),
    "think": ("think", "enable_thinking"),
    "prefill": ("prefill",),
    "model": ("model",),
}
_KEYS = {name: ALIASES.get(name, name) for name in _ALWAYS}
_KEYS |= SPELLINGS | {name: key for key, names in _ELSEWHERE.items() for name in names}
_GROUPS = (
    "body",
    "options",
    "settings",
    "params",
    "parameters",
    "generation_config",
    "sampling_params",
    "extra_body",
    "chat_template_kwargs",
)
"""Objects whose own fields are part of the request.

Those with a plain word for a name may be data.
"""
_FEATURES = """tools functions images audio suffix echo logprobs top_logprobs logit_bias prediction
    web_search_options reasoning_effort mirostat min_tokens min_new_tokens
    no_repeat_ngram_size samplers"""
_FACTORS = "n best_of num_beams num_return_sequences tfs_z length_penalty"
_UNSERVED: dict[str, tuple[object, ...]] = {
    **dict.fromkeys(_FEATURES.split(), (0, "", [], {})),
    **dict.fromkeys(_FACTORS.split(), (1,)),
    **dict.fromkeys(("tool_choice", "function_call"), ("none", "auto")),
    "modalities": (["text"],),
}
"""What dial cannot do, with the values that ask for nothing."""
_HINTS = {
    "logit_bias": "Its ids may be another model's; \"bias\" takes a token's text.",
    "reasoning_effort": '"think" switches reasoning on or off.',
    "n": "`dial compare --samples` writes several answers.",
}
_HARMLESS = """stream stream_options user metadata store service_tier safety_identifier
    prompt_cache_key prompt_cache_options prompt_cache_retention parallel_tool_calls cache_prompt
    keep_alive num_ctx num_batch num_thread num_gpu use_mmap mirostat_tau mirostat_eta"""
"""They change nothing that is written."""


def key_of(name: object) -> str:
    return str(name).strip().lower().replace("-", "_")


def understood(
    fields: Json, data: Collection[str] = (), kept: Collection[str] = (), strict: bool = False
) -> Json:
    """The fields that are part of the request, under dial's names.

    Those named in `data` never are. Those in `kept` are only under a name of dial's own.
    If `strict`, nothing may ride along.
    """
    mine = {
        name: value
        for name, value in fields.items()
        if key_of(name) not in data and (key_of(name) not in kept or key_of(name) in _ALWAYS)
    }
    known: Json = {}
    sources: dict[str, str] = {}
    for name, key, value in _entries(mine, nested=strict):
        if key in known and known[key] != value:
            if key == "id":  # a batch file's own id may stand beside the user's
                continue
            if sources[key] == name:
                raise InputError(f"{name!r} is given twice, once in a group; give one.")
            raise InputError(f"{sources[key]!r} and {name!r} disagree; give one.")
        known[key], sources[key] = value, name
    return known


def from_cells(cells: Json, decimal_comma: bool) -> Json:
    """A table's cells are all text. Those under a setting's name are given their types."""
    typed = {}
    for name, cell in cells.items():
        key, bare = _KEYS.get(key_of(name), key_of(name)), (cell or "").strip()
        if not bare or key == "n":  # a column N numbers the rows
            continue
        if key in ("think", "raw", *FLAGS):
            cell = {"true": True, "false": False}.get(bare.lower(), cell)
        elif key in ("messages", "schema", "choice", "bias", "response_format") and bare[0] in "[{":
            cell = jsonio.loads(bare, f"its {name}")
        elif key in SETTINGS and decimal_comma:
            cell = bare.replace(",", ".")
        elif key in ("seed", "max_tokens"):
            cell = int(bare) if bare in ("-1", "-2") else bare
        typed[name] = cell
    return typed


def settings_among(names: Iterable[str]) -> list[str]:
    passive = (None, "id", "prompt", "messages", "expect", "model")
    return [
        name
        for name in names
        if _KEYS.get(key_of(name)) not in passive or key_of(name) in ("regex", "schema", "raw")
    ]


def _entries(fields: Json, nested: bool) -> Iterator[tuple[str, str, Any]]:
    """Each field's name, the key that it sets, and the value. Nothing rides along in a group."""
    for name, value in fields.items():
        key = key_of(name)
        if value is None:
            continue
        if (
            key in _GROUPS
            and isinstance(value, dict)
            and ("_" in key or any(map(_is_meaningful, value)))
        ):
            yield from _entries(value, nested=True)
        elif key in _KEYS:
            yield name, _KEYS[key], value
        elif constraint := _constraint(key, value):
            yield name, "constraint", constraint
        elif key == "raw" and isinstance(value, bool):
            yield name, key, value
        elif key == "do_sample":
            yield from [] if value else [(name, "temp", 0)]
        elif key == "url" and "custom_id" in fields and not str(value).endswith("/completions"):
            raise InputError(f"its 'url' is {value}, and dial only writes completions.")
        elif key in _UNSERVED:
            if value not in _UNSERVED[key]:
                hint = _HINTS.get(key, "") + ("" if nested else f" If it is data, --keep {name}.")
                raise InputError(f"dial cannot honour {name!r}. {hint.strip()}".strip())
        elif key not in (*_HARMLESS.split(), "response_format"):
            _refuse_stranger(name, nested)


def _is_meaningful(name: str) -> bool:
    key = key_of(name)
    return key in (*_KEYS, *_UNSERVED, "response_format", "do_sample") or bool(_meant(key))


@lru_cache(maxsize=256)
def _meant(key: str) -> str | None:
    settings = [
        name
        for name, known in _KEYS.items()
        if known not in ("id", "prompt", "messages", "expect", "model")
    ]
    return next(iter(get_close_matches(key, settings, n=1, cutoff=0.88)), None)


def _refuse_stranger(name: str, nested: bool) -> None:
    """Other fields are the user's own, but one meant as a setting must not be ignored."""
    if meant := _meant(key_of(name)):
        raise InputError(f"{name!r} is not a setting. Did you mean {meant!r}?")
    if nested:
        raise InputError(f"{name!r} is not a setting that dial knows.")


def _constraint(key: str, value: Any) -> Constraint | None:
    """`choice` and `format` are common names for data, so their types decide."""
    key = (
        key.removeprefix("guided_").replace("json", "schema") if key.startswith("guided_") else key
    )  # vLLM's
    if key == "regex" and isinstance(value, str):
        return _regex(value)
    if key == "grammar" and isinstance(value, str) and "::=" in value:
        return _grammar(value)
    if key == "choice" and isinstance(value, list):
        return Constraint.choice(value)
    if key == "format" and value == "json":
        return _schema('{"type": "object"}')
    if key in ("schema", "json_schema", "format") and isinstance(value, dict):
        return _schema(jsonio.dumps(value))
    if key in ("regex", "schema", "json_schema"):
        raise InputError(f"{key!r} is not what --{key} takes. If it is data, --keep {key}.")
    return _response_format(value) if key == "response_format" else None


def _response_format(value: Any) -> Constraint | None:
    kind = value.get("type") if isinstance(value, dict) else None
    if kind == "text":
        return None
    if kind == "json_object":
        return _schema(jsonio.dumps(value.get("schema") or {"type": "object"}))
    if kind == "json_schema" and isinstance(wrapped := value.get("json_schema", value), dict):
        return _schema(jsonio.dumps(wrapped.get("schema")))
    raise InputError("'response_format' needs a type of text, json_object or json_schema.")


@lru_cache(maxsize=64)
def _schema(text: str) -> Constraint:
    """Many lines bring the same one, and checking it is slow."""
    return Constraint.schema(jsonio.loads(text, "the schema"))


_grammar = lru_cache(maxsize=64)(Constraint.gbnf)
_regex = lru_cache(maxsize=64)(Constraint.regex)
