"""Runs in, steps out: a loaded model and its scheduler."""
