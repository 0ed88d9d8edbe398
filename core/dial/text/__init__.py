"""Text to tokens and back: templates, prompts, reasoning, stop strings and constraints."""
