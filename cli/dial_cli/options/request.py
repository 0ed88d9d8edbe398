"""The options that make a request, and the way back from a request to them."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated, cast

import typer

from dial import defaults, files, jsonio
from dial.errors import InputError
from dial.request.request import Options, Request
from dial.sampling.sampler import Sampler
from dial.sampling.settings import label
from dial.text.constraint import Constraint
from dial_cli.options.groups import MadeBy
from dial_cli.options.presets import Chosen

option = partial(typer.Option, rich_help_panel="Writing", show_default=False)
shape = partial(typer.Option, rich_help_panel="Shape of the answer", show_default=False)
_ESCAPES = {"\\\\": "\\", "\\n": "\n", "\\t": "\t"}


def _seed(seed: int | None) -> int | None:
    return None if seed == -1 else seed


def _limit(tokens: int | None) -> int | None:
    if tokens == 0:
        raise InputError("-n must be at least 1, or -1 for no limit but the context.")
    return defaults.NO_LIMIT if tokens and tokens < 0 else tokens


Seed = Annotated[
    int | None,
    option(
        "--seed",
        min=-1,
        metavar="N",
        help="The same seed replays a text.",
        show_default="fresh",
        callback=_seed,
    ),
]
MaxTokens = Annotated[
    int | None,
    option(
        "--max-tokens",
        "-n",
        min=-2,
        callback=_limit,
        metavar="N",
        help="The most tokens to write; -1 is no limit.",
        show_default=f"{defaults.TOKENS}; {defaults.COMPARE_TOKENS} in compare and sweep, unless "
        f"the model reasons; "
        f"{defaults.ODDS_TOKENS} in odds",
    ),
]
System = Annotated[
    list[str] | None,
    option("--system", metavar="TEXT", help="The system message. Repeat it in compare and sweep."),
]
SystemFile = Annotated[
    list[Path] | None,
    option("--system-file", metavar="FILE", help="The system message, from a file."),
]
Prefill = Annotated[
    str | None, option("--prefill", metavar="TEXT", help="The answer begins with this text.")
]
Raw = Annotated[bool, option("--raw", help="Continue the text as it is, with no chat template.")]


def unescape(text: str) -> str:
    return re.sub(r"\\[\\nt]", lambda match: _ESCAPES[match[0]], text)


def escape(text: str) -> str:
    return text.translate({ord(plain): spelled for spelled, plain in _ESCAPES.items()})


Think = Annotated[
    bool, option("--think", help="Let a reasoning model reason, apart from the answer.")
]
Stop = Annotated[
    list[str] | None,
    option("--stop", metavar="TEXT", help=r"Stop before this text. Repeatable; knows \n and \t."),
]
Schema = Annotated[
    str | None, shape("--schema", metavar="FILE_OR_JSON", help="JSON that fits this schema.")
]
Regex = Annotated[
    str | None, shape("--regex", metavar="REGEX", help="Text that this matches, end to end.")
]
Choice = Annotated[
    list[str] | None, shape("--choice", metavar="LABEL", help="One of these. Repeatable.")
]


Grammar = Annotated[
    str | None, shape("--grammar", metavar="FILE", help="Text that this GBNF grammar describes.")
]


def _constraint(
    schema: Schema = None, regex: Regex = None, grammar: Grammar = None, choice: Choice = None
) -> Constraint | None:
    if sum(given is not None for given in (schema, regex, grammar, choice or None)) > 1:
        raise InputError("use only one of --schema, --regex, --grammar and --choice.")
    for text in (schema, regex, grammar, *(choice or ())):
        files.checked(text or "", "an option")
    if schema is not None:
        if schema.lstrip()[:1] in "{[":
            return Constraint.schema(jsonio.loads(schema, "the schema"))
        return Constraint.schema(jsonio.loads(files.read_file(Path(schema)), schema))
    if grammar is not None:
        return Constraint.gbnf(grammar if "::=" in grammar else files.read_file(Path(grammar)))
    if regex is not None:
        return Constraint.regex(regex)
    if choice and len(choice) == 1 and "," in choice[0]:
        raise InputError(
            "--choice takes one label, commas and all. Repeat it: --choice A --choice B."
        )
    return Constraint.choice(choice) if choice else None


@dataclass(frozen=True)
class SystemChoice:
    text: str
    file: Path | None = None


def _systems(system: System = None, system_file: SystemFile = None) -> list[SystemChoice]:
    choices = [SystemChoice(files.checked(text, "the system message")) for text in system or ()]
    for text in system or ():
        if re.fullmatch(r"\S{1,200}\.(txt|md)", text) and Path(text).is_file():
            raise InputError(
                f"--system takes the message itself. For that file, use --system-file {text}."
            )
    for path in system_file or ():
        if not (text := files.read_file(path).rstrip("\n")).strip():
            raise InputError(f"the system message in {path} is empty.")
        choices.append(SystemChoice(text, path))
    return choices


Systems = Annotated[list[SystemChoice], MadeBy(_systems)]


def _system(systems: Systems) -> str | None:
    if systems[1:]:
        raise InputError("only compare and sweep take more than one --system or --system-file.")
    return systems[0].text if systems else None


SystemMessage = Annotated[str | None, MadeBy(_system)]


def _given(
    *,
    max_tokens: MaxTokens = None,
    systems: Systems,
    preset: Chosen,
    prefill: Prefill = None,
    raw: Raw = False,
    think: Think = False,
    stop: Stop = None,
    constraint: Annotated[Constraint | None, MadeBy(_constraint)],
) -> Options:
    """A preset's and what was typed, to lay over a command's defaults or a saved file."""
    system = systems[0].text if systems else None
    if raw and system is not None:
        raise InputError("--raw uses no chat template, so it has no place for --system.")
    if raw and think:
        raise InputError("--raw uses no chat template, so it has no switch for --think.")
    if "" in (stop or ()):
        raise InputError("--stop needs some text.")
    typed = {
        "max_tokens": max_tokens,
        "system": system,
        "prefill": prefill and files.checked(prefill, "the prefill"),
        "raw": raw or None,
        "think": think or None,
        "stop": [unescape(each) for each in stop] if stop else None,
        "constraint": constraint,
    }
    given = {name: value for name, value in typed.items() if value is not None}
    return cast(Options, {**(preset.options if preset else {}), **given})


GivenWithAxes = Annotated[Options, MadeBy(_given)]
"""It has the first of the system messages."""


def _one_system(given: GivenWithAxes, system: SystemMessage) -> Options:
    return given


Given = Annotated[Options, MadeBy(_one_system)]


def arguments(request: Request, system_file: Path | None = None) -> Iterator[str]:
    """The options that make this request, apart from its prompt and its seed."""
    yield from _sampler_arguments(request.sampler)
    yield from ("-n", str(request.max_tokens))
    if system_file:
        yield from ("--system-file", str(system_file))
    for name in ("prefill",) if system_file else ("system", "prefill"):
        if (text := getattr(request, name)) is not None:
            yield from (f"--{name}", text)
    yield from (f"--{name}" for name in ("raw", "think") if getattr(request, name))
    for stop in request.stop:
        yield from ("--stop", escape(stop))
    if constraint := request.constraint:
        for kind, text in (
            [constraint.source]
            if constraint.source
            else [("choice", each) for each in constraint.labels]
        ):
            yield from (f"--{kind}", text)


def _sampler_arguments(sampler: Sampler) -> Iterator[str]:
    for name, value in sampler.stated().items():
        if name in ("top_k", "min_p") and not value:
            continue
        if name == "bias":
            yield from (f"--bias={escape(token)}={amount}" for token, amount in value.items())
        elif value is True:
            yield f"--{label(name)}"
        else:
            yield from (f"--{label(name)}", repr(value).removesuffix(".0"))
