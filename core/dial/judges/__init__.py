"""Whether a sample passes."""
