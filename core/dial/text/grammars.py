"""Turns constraints into llguidance's grammars, and checks that it can follow them."""

import json
import re
from collections.abc import Mapping

from llguidance import LLMatcher, LLParserLimits
from llguidance.gbnf_to_lark import gbnf_to_lark

from dial.errors import InputError
from dial.jsonio import Json
from dial.text.loosening import loosened
from dial.text.narrowing import narrowed

# Several times llguidance's own, which suit a shared server. They bound the time for one token.
LIMITS = LLParserLimits(
    max_items_in_row=50_000,
    initial_lexer_fuel=50_000_000,
    step_lexer_fuel=10_000_000,
    step_max_items=1_000_000,
    verbose_errors=False,
)
_ASCII_DIGITS = {r"\d": "[0-9]", r"\D": "[^0-9]"}


def from_regex(pattern: str) -> str:
    return validated(LLMatcher.grammar_from_regex(pattern), "regex")


def from_gbnf(text: str) -> str:
    try:
        lark = gbnf_to_lark(text + "\n")
    except Exception as error:  # it raises nothing narrower
        raise InputError(f"the grammar cannot be used: {' '.join(str(error).split())}") from error
    # llguidance's lexer never gives back what a terminal has matched, as GBNF would. A grammar with
    # no recursion can be a single terminal, which makes the two the same.
    rules = re.findall(r"^[a-z]\w*(?=:)", lark, re.MULTILINE)
    refers_to_start = re.search(r"(?<!^)\bstart\b", lark, re.MULTILINE)
    if rules == ["start"] and not refers_to_start:
        lark = re.sub("^start:", "start: WHOLE_TEXT\nWHOLE_TEXT:", lark, flags=re.MULTILINE)
    return validated(lark, "grammar")


def prepared(grammar: str, after_space: bool = False) -> str:
    """The grammar that llguidance follows, made from the one that was asked for and is saved.

    A schema is narrowed and loosened, and a regex's digit is 0 to 9 and not that of any script.
    With `after_space`, a space must come before the answer.
    """
    parts = _parts(grammar)
    main = parts[0]
    if main.get("json_schema") is not None:
        main["json_schema"] = loosened(narrowed(main["json_schema"]))
    elif main.get("name") == "regex":
        lark = main["lark_grammar"]
        main["lark_grammar"] = re.sub(r"\\.", lambda m: _ASCII_DIGITS.get(m[0], m[0]), lark)
    if after_space:
        main["name"] = "answer"
        parts.insert(0, {"lark_grammar": 'start: " " @answer'})
    return json.dumps({"grammars": parts})


def combined(lark: str, inner: Mapping[str, str]) -> str:
    """One grammar from a Lark grammar and those that it refers to as `@name`."""
    parts: list[Json] = [{"lark_grammar": lark}]
    for name, grammar in inner.items():
        (part,) = _parts(prepared(grammar))
        parts.append(part | {"name": name})
    return json.dumps({"grammars": parts})


def _parts(grammar: str) -> list[Json]:
    if grammar.startswith("{"):
        return list(json.loads(grammar)["grammars"])
    return [{"lark_grammar": grammar}]


def explained(problem: str) -> str:
    """llguidance's complaint, on one line."""
    if re.search(r"fuel|too (many|big|complex)|max is|limit", problem, re.IGNORECASE):
        return f"it is past the limit on work for one token ({problem.splitlines()[0]})."
    return " ".join(problem.split())


def problem_with(grammar: str) -> str:
    """Why llguidance cannot follow this grammar; empty if it can."""
    return LLMatcher.validate_grammar(prepared(grammar), limits=LIMITS)


def validated(grammar: str, what: str) -> str:
    if problem := problem_with(grammar):
        raise InputError(f"the {what} cannot be used: {explained(problem)}")
    return grammar
