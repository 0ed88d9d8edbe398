"""What the name of a GGUF file says: its quantisation, and its place among parts."""

import re
from collections.abc import Iterable
from pathlib import Path

PART = re.compile(r"-(\d{5})-of-(\d{5})\.gguf$", re.IGNORECASE)
PREFERRED = ("Q8_0", "Q4_K_M")
_QUANT = re.compile(
    r"(?<![a-z0-9])(?:ud-)?(?:[it]?q\d|bf16|fp?16|fp?32|mxfp4|nvfp4)(?:_[a-z0-9]+)*\b", re.I
)
_SIDECAR = re.compile(r"(?i:mmproj)|(?:^|[-_.])(?:mtp|eagle3|dflash|dspark)-")


def is_first_part(name: str) -> bool:
    part = PART.search(name)
    return name.lower().endswith(".gguf") and not (part and int(part[1]) != 1)


def is_model(name: str) -> bool:
    """Whether it is a model itself: no later part, projector, draft head or importance matrix."""
    base = Path(name).name
    matrix = "imatrix" in base.lower() and not _QUANT.search(base)
    return is_first_part(name) and not _SIDECAR.search(base) and not matrix


def quant(name: str) -> str:
    """Such as Q4_K_M; for a file that does not say, its bare name."""
    return str((_QUANT.findall(name) or [Path(PART.sub(".gguf", name)).stem])[-1]).upper()


def parts(name: str) -> list[str]:
    """Every file of the model that this file belongs to, in order."""
    if not (part := PART.search(name)):
        return [name]
    start, end = name[: part.start(1)], name[part.end(1) :]
    return [f"{start}{number:05}{end}" for number in range(1, int(part[2]) + 1)]


def part_paths(path: Path) -> list[Path]:
    return [path.with_name(name) for name in parts(path.name)]


def models_among(paths: Iterable[Path]) -> list[Path]:
    return sorted(path for path in paths if is_model(path.name) and path.is_file())


def size(path: Path) -> int:
    return sum(part.stat().st_size for part in part_paths(path) if part.exists())
