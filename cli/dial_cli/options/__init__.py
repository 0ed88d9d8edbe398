"""Each option, declared once. Nothing here imports NumPy or llama.cpp until it is used."""
