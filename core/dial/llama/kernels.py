"""Facts about llama.cpp's kernels, for modules that must not load it."""

BLOCK = 64
"""From this many rows in a decode, llama.cpp uses its faster attention kernel on a CPU."""
