"""How runs ended, in words."""

from collections.abc import Sequence

from dial.engine.run import Result
from dial_cli.views.amounts import count

ENDINGS = {
    "end": "ended",
    "stop": "stopped",
    "length": "hit the limit",
    "context": "context full",
    "ban": "had only banned words left",
}
AFTER_REASONING = "after one sample of the model's reasoning"


def of(result: Result) -> str:
    """How a run ended, in a word or two."""
    return ENDINGS[result.finish] + _while(result)


def _while(result: Result) -> str:
    return " while reasoning" if result.reasoning and not result.text else ""


def limit_reached(result: Result, in_chat: bool = False) -> str | None:
    """Say which limit ended a run, if one did, and what to do about it."""
    tokens = len(result.ids)
    if result.finish == "length":
        advice = _advice(bool(_while(result)), in_chat)
        return f"stopped at the limit of {count(tokens, 'token')}{_while(result)}. {advice}"
    if result.finish == "context":
        return f"the context is full at {result.prompt_tokens + tokens:,} tokens."
    if result.finish == "ban":
        return "the answer ends early: the model had nothing to say there but phrases of `ban`."
    return None


def _advice(was_reasoning: bool, in_chat: bool) -> str:
    """What to do about the token limit."""
    if in_chat and was_reasoning:
        return (
            "The turn is not kept. Give /max-tokens N, /think-budget N or /think off, and /retry."
        )
    if was_reasoning:
        return "Raise it with -n, or shorten the reasoning with `think_budget`."
    return "Raise it with /max-tokens N." if in_chat else "Raise it with -n."


def limits_reached(results: Sequence[Result]) -> str | None:
    if cut := sum(result.cut_short for result in results):
        full = any(result.finish == "context" for result in results)
        cause = "the token limit (-n) or the context (--ctx)" if full else "the token limit (-n)"
        samples = count(len(results), "sample")
        return f"{cause} cut short {cut:,} of {samples}, so they may be unfinished."
    if stuck := sum(result.finish == "ban" for result in results):
        samples = count(len(results), "sample")
        return f"{stuck:,} of {samples} ended early, with nothing to say but phrases of `ban`."
    return None
