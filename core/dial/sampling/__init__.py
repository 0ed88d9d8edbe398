"""Logits in, a token out: pure NumPy, with no model."""
