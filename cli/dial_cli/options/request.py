"""The options that set a request's fields. Most are made from the table of those fields."""

import inspect
import re
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from dial import defaults, files, jsonio
from dial.engine.run import ban_refusal
from dial.errors import InputError
from dial.files import FileText
from dial.models import names as model_names
from dial.request.field import Kind, Scope
from dial.request.request import FIELDS, check_reasoning_is_on
from dial.sampling.settings import label
from dial.text.constraint import Constraint
from dial.text.phrase_list import phrases_in
from dial.text.phrases import Phrases, checked_phrases
from dial_cli.options.groups import MadeBy, keyword, with_parameters
from dial_cli.views.spelling import unescape

Values = dict[str, list[Any]]
"""What was typed for each field. Several values make an axis."""
_PANELS = {
    Scope.RUN: "Writing",
    Scope.WRITING: "Writing",
    Scope.JOB: "Judging",
    Scope.MODEL: "Model",
}

constraint_option = partial(typer.Option, rich_help_panel="Structured output", show_default=False)
Schema = Annotated[
    str | None,
    constraint_option(
        "--schema", metavar="FILE_OR_JSON", help="Answer with JSON that fits this JSON Schema."
    ),
]
Regex = Annotated[
    str | None,
    constraint_option(
        "--regex", metavar="REGEX", help="Answer with text that this matches in full."
    ),
]
Grammar = Annotated[
    str | None,
    constraint_option(
        "--grammar", metavar="FILE", help="Answer with text that fits this GBNF grammar."
    ),
]
Choice = Annotated[
    list[str] | None,
    constraint_option(
        "--choice", metavar="LABEL", help="Answer with one of these labels. Repeat it for each."
    ),
]
SystemFile = Annotated[
    list[Path] | None,
    typer.Option(
        "--system-file",
        metavar="FILE",
        help="Read the system message from a file.",
        rich_help_panel="Writing",
        show_default=False,
    ),
]


BanFile = Annotated[
    list[Path] | None,
    typer.Option(
        "--ban-file",
        metavar="FILE",
        help="Ban each phrase in this file, one to a line.",
        rich_help_panel="Writing",
        show_default=False,
    ),
]


def complete_model(incomplete: str) -> list[str]:
    return [row.name for row in model_names.listing() if row.name.startswith(incomplete)]


def options_for(names: list[str]) -> Callable[..., Values]:
    """Make the group of options for these fields."""

    def values(
        system_file: list[Path] | None = None, ban_file: list[Path] | None = None, **typed: Any
    ) -> Values:
        found = {name: _values(name, typed[name]) for name in names if typed[name] is not None}
        for path in system_file or ():
            text = files.read_file(path).rstrip("\n")
            found.setdefault("system", []).append(_from_file(text, path, "the system message"))
        if ban_file:
            (phrases,) = found.get("ban", [()])
            found["ban"] = [_with_ban_files(phrases, ban_file)]
        if "ban" in found and "constraint" in found:
            raise ban_refusal("--choice, --schema, --regex or --grammar")
        if found.get("raw") == [True] and "system" in found:
            raise InputError("--raw uses no chat template, so it has no place for --system.")
        if found.get("raw") == found.get("think") == [True]:
            raise InputError("--raw uses no chat template, so it has no switch for --think.")
        if "think_budget" in found:
            check_reasoning_is_on({name: typed[name] for name in ("raw", "think")})
        return {name: each for name, each in found.items() if each}

    parameters = [_parameter(name) for name in names]
    parameters.insert(names.index("system") + 1, keyword("system_file", SystemFile))
    if "ban" in names:
        parameters.insert(names.index("ban") + 2, keyword("ban_file", BanFile))
    with_parameters(values, parameters)
    return values


def _parameter(name: str) -> inspect.Parameter:
    if name == "constraint":
        return keyword(name, Annotated[Constraint | None, MadeBy(_constraint)])
    field, flag = FIELDS[name], f"--{label(name)}"
    option = partial(
        typer.Option,
        help=field.help,
        rich_help_panel="Input" if name in ("template", "shots") else _PANELS[field.scope],
        show_default=str(defaults.TOKENS) if name == "max_tokens" else False,
        autocompletion=complete_model if name == "model" else None,
    )
    if field.kind is Kind.SWITCH:
        return keyword(name, Annotated[bool | None, option(f"{flag}/--no-{label(name)}")])
    flags = [flag, field.short] if field.short else [flag]
    metavar = field.metavar or ("N" if field.kind is Kind.NUMBER else "TEXT")
    return keyword(name, Annotated[list[str] | None, option(*flags, metavar=metavar)])


def _values(name: str, typed: Any) -> list[Any]:
    """Parse an option into its values, of which there are several if they are being compared.

    A repeated text gives several. A number gives several as a list, like 8,16; if it is repeated,
    the last counts. Repeated --stop texts are together one value.
    """
    field = FIELDS[name]
    if field.kind is Kind.NUMBER:
        is_any_seed = name == "seed" and typed[-1] == "-1"
        values: list[Any] = [] if is_any_seed else _listed(typed[-1], name)
    elif field.kind is Kind.TEXT_LIST:
        values = [[unescape(text) for text in typed]]
    elif field.kind is Kind.TEXT:
        values = [_text(name, text) for text in typed]
    else:
        values = [typed]
    return [field.parse(each, f"`{name}`") for each in values]


def _listed(text: str, name: str) -> list[str]:
    if re.fullmatch(r"[0-9]{1,3}(,0[0-9]{2})+", text):
        raise InputError(f"write `{name}` without a comma, as {text.replace(',', '')}.")
    return [each.strip() for each in text.split(",")]


def _text(name: str, text: str) -> str:
    if name == "chat_template":
        template = files.read_file(Path(text)).removesuffix("\n")
        return _from_file(template, Path(text), "the chat template")
    if name == "system" and re.fullmatch(r"\S{1,200}\.(txt|md)", text) and Path(text).is_file():
        raise InputError(
            f"--system takes the message itself. For that file, use --system-file {text}."
        )
    return text if name == "model" else files.checked_text(text, f"`{name}`")


def _with_ban_files(typed: Sequence[str], paths: list[Path]) -> Phrases:
    """The phrases that were typed, and then those on the lines of these files."""
    listed = list(typed)
    for path in paths:
        listed += phrases_in(files.read_file(path), str(path))
    phrases = checked_phrases(listed, "--ban-file")
    if not typed and len(paths) == 1:
        phrases.path = paths[0]
    return phrases


def _from_file(text: str, path: Path, what: str) -> FileText:
    if not text.strip():
        raise InputError(f"{what} in {path} is empty.")
    return FileText(text, path)


def _constraint(
    schema: Schema = None, regex: Regex = None, grammar: Grammar = None, choice: Choice = None
) -> Constraint | None:
    if sum(given is not None for given in (schema, regex, grammar, choice or None)) > 1:
        raise InputError("use only one of --schema, --regex, --grammar and --choice.")
    for text in (schema, regex, grammar, *(choice or ())):
        files.checked_text(text or "", "an option")
    if schema is not None:
        if schema.lstrip()[:1] in "{[":
            return Constraint.schema(jsonio.loads(schema, "the schema"))
        return Constraint.schema(jsonio.loads(files.read_file(Path(schema)), schema))
    if grammar is not None:
        return Constraint.gbnf(grammar if "::=" in grammar else files.read_file(Path(grammar)))
    if regex is not None:
        return Constraint.regex(regex)
    if choice and len(choice) == 1:
        raise InputError(
            f"--choice has only the label {choice[0]!r}: it is not split at commas, nor read "
            "from a file. Repeat it for each label: --choice A --choice B."
        )
    return Constraint.choice(choice) if choice else None
