"""What each field of a case means, under dial's names and other tools'.

A field is used, or refused by name, or is the user's own data, as a note or a date is.
"""

from collections.abc import Collection, Iterable, Iterator
from difflib import get_close_matches
from functools import lru_cache
from typing import Any

from dial import jsonio
from dial.errors import InputError
from dial.jsonio import Json
from dial.request.field import NO_BUDGET, Kind, Scope, as_whole
from dial.request.request import FIELDS, names_in
from dial.sampling.settings import ALIASES, FLAGS, NAMES, SETTINGS, SPELLINGS
from dial.text.constraint import Constraint

_NOT_SETTINGS = ("id", "prompt", "messages", "expect", "model")
_DIAL_NAMES = {name: name for name in (*_NOT_SETTINGS, *NAMES)} | SPELLINGS
"""Each name that a case may use, with dial's own name for it."""
_DIAL_NAMES |= {"custom_id": "id", "conversations": "messages"}
_DIAL_NAMES |= {
    spelling: name
    for name in names_in(Scope.RUN, Scope.WRITING)
    for spelling in (name, *FIELDS[name].spellings)
    if name not in ("raw", "constraint")  # these are common names for data, so their types decide
}
_NEVER_DATA = {"id", "prompt", "messages", "expect", "system", "seed", "max_tokens", "stop"}
_NEVER_DATA |= {*NAMES, *ALIASES}
"""Fields that stay part of the request even when `keep` copies them to the output."""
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
"""Objects whose own fields are part of the request. One with a one-word name may be data."""
_JSON_CELLS = ("messages", "schema", "choice", "bias", "response_format", "tool_choice", "ban")
_FEATURES = """functions images audio suffix echo logprobs top_logprobs logit_bias prediction
    web_search_options reasoning_effort mirostat min_tokens min_new_tokens
    no_repeat_ngram_size samplers"""
_FACTORS = "n best_of num_beams num_return_sequences tfs_z length_penalty"
_UNSUPPORTED: dict[str, tuple[object, ...]] = {
    **dict.fromkeys(_FEATURES.split(), (0, "", [], {})),
    **dict.fromkeys(_FACTORS.split(), (1,)),
    "function_call": ("none", "auto"),
    "modalities": (["text"],),
}
"""What dial cannot do, with the values that ask for nothing."""
_HINTS = {
    "logit_bias": "Its ids may be another model's; \"bias\" takes a token's text.",
    "reasoning_effort": '"think" switches reasoning on or off, and "think_budget" limits it.',
    "functions": 'Give them as "tools".',
    "n": "`dial compare --samples` writes several answers.",
}
_HARMLESS = """stream stream_options user metadata store service_tier safety_identifier
    prompt_cache_key prompt_cache_options prompt_cache_retention verbosity cache_prompt
    keep_alive num_ctx num_batch num_thread num_gpu use_mmap mirostat_tau mirostat_eta"""
"""Other tools' fields that change nothing in the text, and so are ignored."""


def key_of(name: object) -> str:
    return str(name).strip().lower().replace("-", "_")


def dial_name(name: str) -> str:
    """dial's own name for a field, such as `temp` for "Temperature"."""
    return _DIAL_NAMES.get(key_of(name), key_of(name))


def parse_fields(
    fields: Json, data: Collection[str] = (), kept: Collection[str] = (), strict: bool = False
) -> Json:
    """Pick out the fields that are part of the request, and give them dial's names.

    Fields in `data` are left out, and so are most of those in `kept`. With `strict`, a field that
    dial does not know is refused.
    """
    left_out = {*data, *(name for name in kept if name not in _NEVER_DATA)}
    fields = {name: value for name, value in fields.items() if key_of(name) not in left_out}
    known: Json = {}
    sources: dict[str, str] = {}
    for name, key, value in _entries(fields, strict):
        if key in known and known[key] != value:
            if key == "id":  # a batch file's own id may stand beside the user's
                continue
            if sources[key] == name:
                raise InputError(f"{name!r} is given twice, once in a group; give one.")
            raise InputError(f"{sources[key]!r} and {name!r} disagree; give one.")
        known[key] = value
        sources[key] = name
    if as_whole(known.get("seed")) == -1:  # other tools' word for any seed
        del known["seed"]
    is_foreign = key_of(sources.get("think_budget")) != "think_budget"
    if is_foreign and as_whole(known.get("think_budget")) == NO_BUDGET:
        del known["think_budget"]  # it is their default, and does not turn reasoning on
    return known


def from_cells(cells: Json, decimal_comma: bool) -> Json:
    """Convert a table's cells, which are all text, to the types that their settings take."""
    typed = {}
    for name, cell in cells.items():
        key = dial_name(name)
        if key not in ("prompt", "system", "prefill", "stop", "ban"):
            cell = getattr(cell, "exact", cell)  # a workbook may show a number rounded
        bare = (cell or "").strip()
        if not bare or key == "n":  # a column N numbers the rows
            continue
        if key in FLAGS or (key in FIELDS and FIELDS[key].kind is Kind.SWITCH):
            cell = {"true": True, "false": False}.get(bare.lower(), cell)
        elif key in _JSON_CELLS and bare[0] in "[{":
            cell = jsonio.loads(bare, f"its {name}")
        elif key in SETTINGS and decimal_comma:
            cell = bare.replace(",", ".")
        typed[name] = cell
    return typed


def settings_among(names: Iterable[str]) -> list[str]:
    """The columns of a table that would change how a text is written."""
    return [
        name
        for name in names
        if _DIAL_NAMES.get(key_of(name)) not in (None, *_NOT_SETTINGS)
        or key_of(name) in ("regex", "schema", "raw")
    ]


def _entries(fields: Json, strict: bool) -> Iterator[tuple[str, str, Any]]:
    """Yield each request field as its name here, dial's name for it, and its value.

    With `strict`, no field may be the user's own data. That always holds inside a group.
    """
    for name, value in fields.items():
        key = key_of(name)
        if value is None:
            continue
        if _is_group(key, value):
            yield from _entries(value, strict=True)
        elif key == "ban" and isinstance(value, int | float) and not strict:
            continue  # a flag, as in a moderator's data
        elif key in _DIAL_NAMES:
            yield name, _DIAL_NAMES[key], value
        elif constraint := _constraint(key, value):
            yield name, "constraint", constraint
        elif key == "raw" and isinstance(value, bool):
            yield name, key, value
        elif key == "do_sample":
            if not value:
                yield name, "temp", 0
        elif key == "url" and "custom_id" in fields and not str(value).endswith("/completions"):
            raise InputError(f"its 'url' is {value}, and dial only writes completions.")
        elif key in _UNSUPPORTED:
            if value not in _UNSUPPORTED[key]:
                hint = _HINTS.get(key, "")
                if not strict:
                    hint += f" If it is data, give `keep` {name}."
                raise InputError(f"dial cannot honour {name!r}. {hint.strip()}".strip())
        elif key not in (*_HARMLESS.split(), "response_format"):
            _refuse_if_misspelt(name, strict)


def _is_group(key: str, value: object) -> bool:
    if key not in _GROUPS or not isinstance(value, dict):
        return False
    return "_" in key or any(map(_looks_like_setting, value))


def _looks_like_setting(name: str) -> bool:
    key = key_of(name)
    known = (*_DIAL_NAMES, *_UNSUPPORTED, "response_format", "do_sample")
    return key in known or _nearest_setting(key) is not None


@lru_cache(maxsize=256)
def _nearest_setting(key: str) -> str | None:
    settings = [name for name, known in _DIAL_NAMES.items() if known not in _NOT_SETTINGS]
    return next(iter(get_close_matches(key, settings, n=1, cutoff=0.88)), None)


def _refuse_if_misspelt(name: str, strict: bool) -> None:
    """Refuse an unknown field that was meant as a setting, which must not be ignored as data."""
    if meant := _nearest_setting(key_of(name)):
        raise InputError(f"{name!r} is not a setting. Did you mean {meant!r}?")
    if strict:
        raise InputError(f"{name!r} is not a setting that dial knows.")


def _constraint(key: str, value: Any) -> Constraint | None:
    """The constraint that this field asks for, if any.

    `choice` and `format` are common names for data too, so their types decide.
    """
    if key.startswith("guided_"):  # vLLM's names
        key = key.removeprefix("guided_").replace("json", "schema")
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
        raise InputError(f"{key!r} is not a {key}. If it is data, give `keep` {key}.")
    return _response_format(value) if key == "response_format" else None


def _response_format(value: Any) -> Constraint | None:
    kind = value.get("type") if isinstance(value, dict) else None
    if kind == "text":
        return None
    if kind == "json_object":
        return _schema(jsonio.dumps(value.get("schema") or {"type": "object"}))
    if kind == "json_schema":
        wrapper = value.get("json_schema", value)
        if isinstance(wrapper, dict):
            return _schema(jsonio.dumps(wrapper.get("schema")))
    raise InputError("'response_format' needs a type of text, json_object or json_schema.")


@lru_cache(maxsize=64)
def _schema(text: str) -> Constraint:
    """Make a schema's constraint, once: many lines bring the same one, and checking it is slow."""
    return Constraint.schema(jsonio.loads(text, "the schema"))


_grammar = lru_cache(maxsize=64)(Constraint.gbnf)
_regex = lru_cache(maxsize=64)(Constraint.regex)
