"""Gets past a model's reasoning, for the studies that weigh answers and cannot sample them."""

from collections.abc import Callable
from dataclasses import replace

from dial import defaults
from dial.cache.prefix import Prefix
from dial.engine.row import LogitsRow
from dial.engine.run_state import RunState
from dial.errors import DialError
from dial.sampling.sampler import Sampler


def past_reasoning(state: RunState, row_after: Callable[[Prefix], LogitsRow]) -> RunState:
    """Advance a run to its answer, through one sample of reasoning that is always the same.

    The run's `max_tokens` then applies to the answer alone.
    """
    run = state.run
    if not run.prompt.lead.may_reason:
        return state
    limit = defaults.TOKENS + (run.think_budget or 0)
    state.run = replace(run, sampler=Sampler(), seed=0, max_tokens=limit)
    row = row_after(state.prefix)
    while state.precedes_answer(row):
        in_thought = state.stream.splitter and state.stream.splitter.part == "thought"
        # Sample the thought itself, and take the markers around it greedily.
        state.step(row, token=None if in_thought or state.closing else row.favourite)
        if state.finish:
            raise DialError(
                f"the model gave no answer after reasoning for {state.position:,} tokens, so there "
                "are no odds to give. Use `dial sweep` instead, with a larger `max_tokens` or a "
                "`think_budget`."
            )
        row = row_after(state.prefix)
    state.run = replace(run, max_tokens=state.position + run.max_tokens)
    return state
