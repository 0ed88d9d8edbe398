"""How much of the KV cache the scheduler may use. A GPU's plan is made from the same figures."""

_CELLS = 8192
_CELLS_BYTES = 2**29  # a model whose cells are small may have up to four times as many, within this
_STATES_BYTES = 2**30
_MIN_STATES = 17  # several runs may have this many, even beyond `_STATES_BYTES`
MAX_SLACK = 2048
"""The most cells that a context is given beyond those that it needs."""


def shared_cells(cell_bytes: int) -> int:
    """How many tokens several runs may hold between them. A single run may hold more."""
    affordable = _CELLS_BYTES // max(1, cell_bytes)
    return min(4 * _CELLS, max(_CELLS, affordable))


def most_cells(shared: int, longest: int) -> int:
    """The largest context that is needed for runs of up to `longest` tokens.

    A long run leaves a quarter of the `shared` cells to others, and a server has an eighth more.
    """
    held = max(shared, longest + shared // 4)
    return held + shared // 8 + MAX_SLACK


def most_states(state_bytes: int) -> int:
    """How many sequences a recurrent model may have. Each holds a whole state."""
    return max(_MIN_STATES, _STATES_BYTES // max(1, state_bytes))
