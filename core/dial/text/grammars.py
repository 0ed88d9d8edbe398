"""Constraints in llguidance's own form, checked."""

from collections.abc import Iterable

from llguidance import LLMatcher

from dial import jsonio
from dial.errors import InputError


def from_regex(pattern: str) -> str:
    return validated(LLMatcher.grammar_from_regex(pattern), "regex")


def from_labels(labels: Iterable[str]) -> str:
    lark = f"start: {' | '.join(map(jsonio.dumps, labels))}"
    return validated(LLMatcher.grammar_from_lark(lark), "choice")


def validated(grammar: str, what: str) -> str:
    if problem := LLMatcher.validate_grammar(grammar):
        raise InputError(f"the {what} cannot be used: {' '.join(problem.split())}")
    return grammar
