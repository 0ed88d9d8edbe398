"""From a name to a GGUF file on disk."""
