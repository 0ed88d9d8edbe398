"""A model file loaded into llama.cpp, and what it says of itself."""

import ctypes
import os
import platform
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from dial.errors import DialError, InputError
from dial.llama import budget, devices, footprint, gpu_plan, kernels, tensors
from dial.llama.lora import Lora
from dial.llama.native import finaliser, guarded, lib, logged_error
from dial.llama.tensors import Tensor
from dial.models import filenames, inspect
from dial.models.adapter import Adapter

_INVARIANT_TYPES = {"Q8_0", "Q4_0"}  # their kernels give a row the same result in any batch


class Weights:
    """A `llama_model`, with its adapter. If `gpu_layers` is None, those that fit go to the GPU.

    llama.cpp can copy some weights into a layout that decodes a few rows faster, which takes
    seconds. With `repack` it always does; without, K-quant weights on x86 are mapped instead.
    """

    def __init__(
        self,
        path: Path,
        gpu_layers: int | None,
        ctx: int | None,
        repack: bool,
        adapter: Adapter | None = None,
    ) -> None:
        inspect.check(path)
        self._path = path
        self._adapter = adapter
        self._devices = devices.present()
        self.notes: list[str] = []
        if _wastes_avx2():
            self.notes.append(
                "llama.cpp was compiled without AVX2, which this CPU has, so it is slow. Reinstall "
                "llama-cpp-python with CMAKE_ARGS=-DGGML_NATIVE=ON and pip's --no-cache-dir."
            )
        self.gpu_plan: gpu_plan.GpuPlan | None = None
        """How the GPUs were filled, if dial chose that."""
        params = lib.llama_model_default_params()
        self._place_layers(params, gpu_layers, ctx)
        self.on_gpu = bool(params.n_gpu_layers)
        self.skips_repacking = not repack and self._maps_well()
        params.use_extra_bufts = not self.skips_repacking
        with guarded() as interrupts:
            params.progress_callback = lib.llama_progress_callback(lambda *_: not interrupts)
            self.pointer = lib.llama_model_load_from_file(os.fsencode(path), params)
            if self.pointer:
                self._free = finaliser(self, lib.llama_model_free, self.pointer)
        if not self.pointer:
            raise self._load_error()
        self.architecture = self.metadata("general.architecture") or ""
        try:
            self._check_writes_text(path)
            self.lora = Lora(self.pointer, path, adapter) if adapter else None
        except DialError:
            self.close()
            raise
        self.context: int = lib.llama_model_n_ctx_train(self.pointer)
        self.parameters: int = lib.llama_model_n_params(self.pointer)
        self.window: int = lib.llama_model_n_swa(self.pointer)
        """How far back its sliding-window layers see, or 0."""
        self.recurrent = bool(
            lib.llama_model_is_recurrent(self.pointer) or lib.llama_model_is_hybrid(self.pointer)
        )
        self._has_experts = self._architecture_key("expert_count") not in (None, "0")
        layers = params.n_gpu_layers
        self._fully_offloaded = layers < 0 or layers > lib.llama_model_n_layer(self.pointer)
        all_cards = all(each.is_card for each in devices.gpus(self._devices))
        self.profile = kernels.CPU if self.batch_invariant else kernels.WIDE_CPU
        if self._fully_offloaded and all_cards:
            self.profile = kernels.GPU

    @cached_property
    def tensors(self) -> list[Tensor]:
        return tensors.read(self._path)

    @cached_property
    def _adapter_tensors(self) -> list[Tensor]:
        return tensors.read_adapter(self._adapter.path) if self._adapter else []

    def _maps_well(self) -> bool:
        """Whether llama.cpp's tiled kernel serves most of the weights as they lie in the file.

        That kernel is for K-quants. Arm's fast kernels and Intel's AMX need repacked weights.
        """
        if not _cpu_has("avx2") or _cpu_has("amx_int8"):
            return False
        matrices = [each for each in self.tensors if each.is_multiplied]
        k_quants = sum(each.size for each in matrices if each.type.endswith("_K"))
        return 2 * k_quants > sum(each.size for each in matrices)

    def _load_error(self) -> DialError:
        reason = logged_error()
        if "alloc" not in reason and "mmap failed" not in reason:
            return inspect.explain(self._path, reason)
        needs = inspect.amount(filenames.size(self._path))
        cure = " A lower `gpu_layers` leaves more on the CPU." if self.on_gpu else ""
        return DialError(
            f"there is not enough memory to load {self._path}, which needs {needs}.{cure}"
        )

    def _place_layers(self, params: Any, asked: int | None, ctx: int | None) -> None:
        """Set in `params` which layers go to which GPU: as many as were `asked`, or else as fit."""
        gpus = devices.gpus(self._devices)
        if asked and not gpus:
            self.notes.append(
                "this build of llama.cpp has no GPU to use, so every layer is on the CPU."
            )
        if asked and gpus:
            params.n_gpu_layers = min(asked, 2**31 - 1)
            return
        params.n_gpu_layers = 0
        used: list[int | None] = []
        if gpus and asked is None and (plan := self._plan(gpus, ctx)):
            self.gpu_plan = plan
            used = [gpu.pointer for gpu, count in zip(gpus, plan.counts, strict=True) if count]
            counts = [count for count in plan.counts if count]
            params.n_gpu_layers = -1 if sum(counts) == plan.layers else sum(counts)
            params.tensor_split = (ctypes.c_float * lib.llama_max_devices())(*counts)
        # llama.cpp would start any GPU in this list, and send it large decodes, even with no layer.
        self._used_devices = (ctypes.c_void_p * (len(used) + 1))(*used)
        params.devices = ctypes.cast(self._used_devices, ctypes.c_void_p)
        self._params = params  # llama.cpp keeps pointers into it

    def _plan(self, gpus: list[devices.Device], ctx: int | None) -> gpu_plan.GpuPlan | None:
        """Plan how to fill the GPUs, and note what does not fit. None if they go unused."""
        try:
            plan = gpu_plan.plan(self._path, [*self.tensors, *self._adapter_tensors], gpus, ctx)
        except DialError:  # the real load, or the first run, will say what is wrong with the model
            return None
        if not plan:
            return None
        count = sum(plan.counts)
        if count < plan.layers:
            note = f"{count} of {plan.layers} layers fit on the GPU; the rest are on the CPU."
            if full := [gpu.name for gpu in gpus if not gpu.free]:
                note += f" No memory is reported free on {' or '.join(full)}."
            self.notes.append(note)
        return plan if count else None

    def _check_writes_text(self, path: Path) -> None:
        inspect.check_writes_text(path, self.metadata)
        if lib.llama_model_has_encoder(self.pointer) or lib.llama_model_is_diffusion(self.pointer):
            raise InputError(
                f"{path} is a {self.architecture} model, which does not write token by token."
            )

    def check_open(self) -> None:
        if not self._free.alive:
            raise InputError("the model is closed.")

    def metadata(self, key: str) -> str | None:
        self.check_open()
        size = lib.llama_model_meta_val_str(self.pointer, key.encode(), None, 0)
        if size < 0:
            return None
        buffer = ctypes.create_string_buffer(size + 1)
        lib.llama_model_meta_val_str(self.pointer, key.encode(), buffer, size + 1)
        return buffer.value.decode(errors="replace")

    def _architecture_key(self, key: str) -> str | None:
        return self.metadata(f"{self.architecture}.{key}")

    @property
    def quant(self) -> str:
        """The name of the file's quantisation, such as Q4_K_M."""
        number = self.metadata("general.file_type")
        prefixes = ("LLAMA_FTYPE_MOSTLY_", "LLAMA_FTYPE_ALL_")
        for name, value in vars(lib).items():
            if name.startswith(prefixes) and str(value) == number:
                return str(name.split("_", 3)[3])
        return "unknown"

    @cached_property
    def footprint(self) -> footprint.Footprint:
        """What a run takes in memory beyond the weights. Finding out makes a small context."""
        self.check_open()
        return footprint.measure(self.pointer)

    @property
    def shared_cells(self) -> int:
        """How many tokens several runs may hold between them."""
        if self.gpu_plan:
            return self.gpu_plan.shared_cells
        if self.recurrent:  # only some of its layers have a KV cache
            return budget.shared_cells(self.footprint.cell)
        return budget.shared_cells(self._attention_cell)

    @property
    def _attention_cell(self) -> int:
        """A token's bytes if each layer has a 16-bit KV cache. Measuring would slow every load."""
        heads = lib.llama_model_n_head(self.pointer)
        head_size = lib.llama_model_n_embd(self.pointer) // max(1, heads)
        key_size = int(self._architecture_key("attention.key_length") or head_size)
        value_size = int(self._architecture_key("attention.value_length") or head_size)
        width = (key_size + value_size) * lib.llama_model_n_head_kv(self.pointer)
        return int(2 * width * lib.llama_model_n_layer(self.pointer))

    @property
    def long_rope(self) -> int | None:
        """The context size past which LongRoPE changes every position's encoding."""
        size = self._architecture_key("rope.scaling.original_context_length")
        scaling = self._architecture_key("rope.scaling.type")
        return int(size) if size and scaling in (None, "longrope") else None

    @cached_property
    def why_not_invariant(self) -> str | None:
        """Why a row's logits depend on what is decoded beside it. None if they do not."""
        reasons = {
            "a GPU": self.on_gpu,
            "a BLAS library": any(device.kind == "accelerator" for device in self._devices),
            "a recurrent state": self.recurrent,
            "a mixture of experts": self._has_experts,
            "LongRoPE": self.long_rope,
        }
        for reason, applies in reasons.items():
            if applies:
                return reason
        others = {each.type for each in self.tensors if each.is_multiplied} - _INVARIANT_TYPES
        if others:
            return f"{' and '.join(sorted(others))} tensors"
        others = {each.type for each in self._adapter_tensors} - _INVARIANT_TYPES
        if others and self._adapter and self._adapter.scale:  # at 0, llama.cpp leaves it out
            return f"the adapter's {' and '.join(sorted(others))} tensors"
        return None

    @property
    def batch_invariant(self) -> bool:
        return self.why_not_invariant is None

    @property
    def suits_guessing(self) -> bool:
        """Whether to decode speculatively: it cannot change the text, or gains too much to forgo.

        A recurrent state cannot take a token back, and each further row reads further experts.
        """
        if self.batch_invariant:
            return True
        return self._fully_offloaded and not self.recurrent and not self._has_experts

    def close(self) -> None:
        if self.pointer:
            with guarded():
                self._free()
                self.pointer = None


def _wastes_avx2() -> bool:
    """Whether the CPU has AVX2 and llama.cpp does not use it. Only Linux is asked.

    ggml compiles such a build if SOURCE_DATE_EPOCH is set, as it is in a Nix shell.
    """
    if platform.machine() != "x86_64" or _cpu_has("avx2"):
        return False
    with suppress(OSError):
        return "avx2" in Path("/proc/cpuinfo").read_text().split()
    return False


def _cpu_has(feature: str) -> bool:
    """Whether llama.cpp was built to use this feature of the CPU."""
    return f"{feature.upper()} = 1".encode() in lib.llama_print_system_info()
