# Read by llama.cpp's build; see the Makefile. llama-cpp-python turns on the `common` library, which
# is half of the compile, and never installs it. A plain variable outranks its cached one.
set(LLAMA_BUILD_COMMON OFF)
