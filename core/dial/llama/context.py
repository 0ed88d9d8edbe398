"""One llama.cpp context: a KV cache of fixed size, and the decode call."""

import ctypes

import numpy as np
from numpy.typing import NDArray

from dial.errors import DialError
from dial.llama.context_params import context_params
from dial.llama.native import finaliser, lib, logged_error, refused_bytes
from dial.llama.vocabulary import Vocabulary
from dial.llama.weights import Weights
from dial.models.inspect import amount

Logits = NDArray[np.float32]
State = NDArray[np.uint8]

_SMALL_DECODE = 16  # rows; an abort callback after each graph node would slow a decode this small


class Context:
    """A `llama_context` and its batch. A row is one token of a decode, and a cell holds one token
    in the KV cache.
    """

    def __init__(
        self,
        weights: Weights,
        vocabulary: Vocabulary,
        threads: int,
        cells: int,
        sequences: int,
        windowed: bool = False,
    ) -> None:
        """Allocate the cache. If `windowed`, sliding-window layers hold only their window."""
        params = context_params(weights.pointer, cells, sequences, threads)
        params.swa_full = not windowed
        if weights.on_gpu:  # it may lack the flash kernel, so there llama.cpp decides
            params.flash_attn_type = lib.LLAMA_FLASH_ATTN_TYPE_AUTO
        self.outputs: int = params.n_outputs_max
        """The most rows of one decode that can have logits."""
        self._pointer = lib.llama_init_from_model(weights.pointer, params)
        if not self._pointer:
            raise _creation_error(cells, weights.on_gpu)
        self._vocabulary = vocabulary
        self._row_type = ctypes.c_float * vocabulary.size
        self._memory = lib.llama_get_memory(self._pointer)
        self._batch = lib.llama_batch_ext_init(self._pointer)
        self._free = finaliser(self, _free, self._pointer, self._batch, weights)
        if weights.lora:
            weights.lora.apply_to(self._pointer)
        self.cells: int = lib.llama_n_ctx(self._pointer)
        self.rows: int = lib.llama_n_batch(self._pointer)
        self.sequences = sequences

    def decode(self, rows: list[tuple[int, int, int, bool]], interrupts: list[int]) -> None:
        """Decode one batch. Each row is (sequence, position, token, whether logits are wanted).

        A large decode is aborted as soon as `interrupts` holds anything.
        """
        lib.llama_batch_ext_clear(self._batch)
        for sequence, position, token, wanted in rows:
            index = lib.llama_batch_ext_add_token(self._batch, sequence, token)
            if index < 0:
                raise DialError(f"llama.cpp refused token {token} (code {index}).")
            lib.llama_batch_ext_set_pos(self._batch, index, lib.llama_pos(position))
            lib.llama_batch_ext_set_output_logits(self._batch, index, wanted)
        abortable = len(rows) > _SMALL_DECODE
        if abortable:
            should_abort = lib.ggml_abort_callback(lambda _: bool(interrupts))
            lib.llama_set_abort_callback(self._pointer, should_abort, None)
        failed = lib.llama_process(self._pointer, lib.LLAMA_PROCESS_TYPE_DECODE, self._batch)
        if abortable:
            lib.llama_set_abort_callback(self._pointer, lib.ggml_abort_callback(), None)
        if failed:
            raise DialError(f"llama.cpp could not decode: {logged_error()}")

    def logits(self, index: int) -> Logits:
        """A view of one row of the last decode, which the next overwrites."""
        address = ctypes.addressof(lib.llama_get_logits_ith(self._pointer, index).contents)
        floats = self._row_type.from_address(address)
        logits = np.frombuffer(memoryview(floats), dtype=np.float32)
        if self._vocabulary.suppressed:
            logits[self._vocabulary.suppressed] = -np.inf
        return logits

    def share(self, source: int, target: int, length: int = -1) -> None:
        """Add the first `length` cells of one sequence to another. No data is copied."""
        lib.llama_memory_seq_cp(self._memory, source, target, 0, length)

    def remove(self, sequence: int, start: int = -1) -> None:
        lib.llama_memory_seq_rm(self._memory, sequence, start, -1)

    def slide(self, sequence: int) -> None:
        """Drop the cells that have left the sliding window, and pack the rest in their order."""
        flags = lib.LLAMA_STATE_SEQ_FLAGS_PARTIAL_ONLY  # the sliding-window layers alone
        room = lib.llama_state_seq_get_size_ext(self._pointer, sequence, flags)
        state = np.empty(room, dtype=np.uint8)
        data = _pointer_to(state)
        size = lib.llama_state_seq_get_data_ext(self._pointer, data, room, sequence, flags)
        if not lib.llama_state_seq_set_data_ext(self._pointer, data, size, sequence, flags):
            raise DialError(f"llama.cpp could not move its sliding window: {logged_error()}")

    def state(self) -> State:
        state = np.empty(lib.llama_state_get_size(self._pointer), dtype=np.uint8)
        size = lib.llama_state_get_data(self._pointer, _pointer_to(state), len(state))
        return state[:size]

    def restore(self, state: State) -> bool:
        """Replace the cache with `state`, packed from the first cell on in its old order.

        If llama.cpp refuses it, the cache is left empty and the result is False.
        """
        lib.llama_memory_clear(self._memory, False)
        if lib.llama_state_set_data(self._pointer, _pointer_to(state), len(state)):
            return True
        lib.llama_memory_clear(self._memory, True)
        return False

    def close(self) -> None:
        self._free()


def _free(context: int, batch: int, weights: Weights) -> None:
    """Free a context. It takes the weights only so that they are not collected first."""
    lib.llama_batch_ext_free(batch)
    lib.llama_free(context)


def _creation_error(cells: int, on_gpu: bool) -> DialError:
    refused = refused_bytes()
    if not refused:
        return DialError(f"llama.cpp cannot make room for {cells:,} tokens: {logged_error()}")
    shortage = f"there is not enough memory for {cells:,} tokens, which need {amount(refused)} more"
    if on_gpu:
        return DialError(f"{shortage}; set `ctx` to {cells} to keep room for them on the GPU.")
    return DialError(f"{shortage}; try a shorter text.")


def _pointer_to(state: State) -> object:
    return state.ctypes.data_as(ctypes.POINTER(ctypes.c_uint8))
