"""The devices that this build of llama.cpp can use."""

from collections.abc import Sequence
from ctypes import POINTER, Structure, byref, c_bool, c_char_p, c_int, c_size_t, c_void_p
from dataclasses import dataclass
from typing import Literal

from dial.llama.native import ggml

Kind = Literal["cpu", "gpu", "integrated", "accelerator", "meta"]
_KINDS: tuple[Kind, ...] = ("cpu", "gpu", "integrated", "accelerator", "meta")  # ggml's order


@dataclass(frozen=True)
class Device:
    kind: Kind
    free: int
    """Its free memory in bytes, or 0 if it does not say."""
    name: str = ""
    address: bytes | None = None
    """Its place on the bus. Two backends, such as CUDA and Vulkan, may both list one card."""
    pointer: int | None = None

    @property
    def is_card(self) -> bool:
        """Whether it is a graphics card, where more rows in a decode cost almost nothing.

        Apple's chips report themselves as separate GPUs, but rows are not so cheap there.
        """
        return self.kind == "gpu" and not self.name.startswith("MTL")


class _Properties(Structure):
    """ggml's `ggml_backend_dev_props`."""

    _fields_ = (
        ("name", c_char_p),
        ("description", c_char_p),
        ("free", c_size_t),
        ("total", c_size_t),
        ("kind", c_int),
        ("address", c_char_p),
        ("capabilities", c_bool * 64),  # more room than ggml's few flags take
    )


def present() -> list[Device]:
    """Every device that ggml finds on this machine."""
    count = ggml("ggml", "ggml_backend_dev_count", c_size_t)
    get = ggml("ggml", "ggml_backend_dev_get", c_void_p, c_size_t)
    describe = ggml("ggml-base", "ggml_backend_dev_get_props", None, c_void_p, POINTER(_Properties))
    found = []
    for pointer in map(get, range(count())):
        facts = _Properties()
        describe(pointer, byref(facts))
        kind = _KINDS[facts.kind]
        found.append(Device(kind, facts.free, facts.name.decode(), facts.address, pointer))
    return found


def gpus(devices: Sequence[Device]) -> list[Device]:
    """The GPUs that llama.cpp would use: each card once, or else the first integrated one."""
    cards: list[Device] = []
    for device in devices:
        is_known = device.address and any(each.address == device.address for each in cards)
        if device.kind == "gpu" and not is_known:
            cards.append(device)
    return cards or [each for each in devices if each.kind == "integrated"][:1]
