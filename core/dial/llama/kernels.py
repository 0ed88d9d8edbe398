"""Facts about llama.cpp's kernels, for modules that must not load it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

BLOCK = 64
"""From this many rows in a decode, llama.cpp uses its faster attention kernel on a CPU."""
MAX_ROWS = 512
"""The most rows (tokens) in one decode: llama.cpp's `n_batch` and `n_ubatch`."""


@dataclass(frozen=True)
class DeviceProfile:
    """How to fill a decode on one kind of device. It is fixed, so that a command repeats itself."""

    costs: Mapping[int, float]
    """The time that a decode takes, by its number of rows, relative to a decode of one row."""
    free_rows: int
    """Up to this many rows cost about as much as one."""
    width: int
    """More runs than this in a decode gain almost nothing."""
    rows: int
    """The most tokens in a decode, other than a lone prompt's blocks."""
    sequences: int
    """The most sequences in a context."""
    turn_rows: int = BLOCK
    """The most tokens in one of a server's decodes, which a new request has to wait for."""

    def cost(self, rows: int) -> float:
        return next(cost for most, cost in self.costs.items() if most >= rows)


# The higher costs of two AMD EPYCs, one with AVX2 and one with AVX-512, on two cores.
# Decodes stay under `BLOCK` rows, so that a token always meets the same attention kernel.
CPU = DeviceProfile(
    costs={1: 1, 2: 2.4, 4: 3.3, 8: 4.1, 12: 5.3, 16: 6.6},
    free_rows=1,
    width=32,
    rows=BLOCK - 1,
    sequences=128,
)
# Where replay is not exact anyway, a decode may as well be wide. With mapped K-quant weights, a
# row among 256 costs a fifth less than one among 63, and half as much as one among 16.
WIDE_CPU = replace(CPU, rows=256)
# Measured on an H100 with 8B parameters, where a row among 32 takes 0.34 ms and among 128, 0.23.
GPU = DeviceProfile(
    costs={1: 1, 2: 1.01, 4: 1.02, 8: 1.05, 16: 1.2},
    free_rows=16,
    width=127,
    rows=MAX_ROWS,
    sequences=256,  # llama.cpp's limit
    turn_rows=MAX_ROWS,
)
