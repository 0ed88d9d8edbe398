"""llama.cpp: a model's weights, its vocabulary, and a context to decode in."""
