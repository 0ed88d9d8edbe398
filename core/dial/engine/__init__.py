"""llama.cpp, the prefix tree and the decode loop: a prompt in, text out."""
