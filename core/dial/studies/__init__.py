"""Questions that take many runs or many rows, built on the engine."""
