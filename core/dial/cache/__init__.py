"""Logits for any prefix, with no token decoded twice: the prefix tree and the KV cache."""
