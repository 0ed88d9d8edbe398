"""The parameters of every context that dial makes, whether to decode with or only to measure."""

from typing import Any

from dial.llama.kernels import BLOCK, MAX_ROWS
from dial.llama.native import lib

_LOGITS_BYTES = 2**26  # for one decode, unless a single block takes more


def context_params(model: int, cells: int, sequences: int, threads: int) -> Any:
    """Make the `llama_context_params` for a `llama_model`, with every layer keeping every token."""
    params = lib.llama_context_default_params()
    params.n_ctx = cells
    params.n_seq_max = sequences
    params.n_batch = params.n_ubatch = MAX_ROWS
    vocabulary_size = lib.llama_vocab_n_tokens(lib.llama_model_get_vocab(model))
    rows_of_logits = _LOGITS_BYTES // (4 * max(1, vocabulary_size))
    params.n_outputs_max = min(MAX_ROWS, max(BLOCK, sequences, rows_of_logits))
    params.n_threads = params.n_threads_batch = threads
    # Without flash attention and a unified cache, a row's logits depend on its neighbours.
    params.flash_attn_type = lib.LLAMA_FLASH_ATTN_TYPE_ENABLED
    params.kv_unified = True
    params.swa_full = True
    params.no_perf = True
    return params
