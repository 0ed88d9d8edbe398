"""Checks a model's file, explains why one will not load, and fingerprints it."""

import hashlib
from collections.abc import Callable
from pathlib import Path

from dial import files
from dial.errors import DialError, InputError
from dial.models import filenames

_IMPOSTORS = {
    b"version https://git-lfs": "a Git LFS pointer, not the model; run `git lfs pull`",
    b"<": "a web page, not a model; download the file itself, from its /resolve/ link",
    b"%pdf": "a PDF, not a GGUF model",
    b"pk\x03\x04": "a zip archive or PyTorch checkpoint, not a GGUF model",
    b"lmgg": "in the old GGML format; dial needs GGUF",
    b"tjgg": "in the old GGML format; dial needs GGUF",
}
_HEADER_BYTES = 24
_CUT_SHORT = "cut short or damaged; download it again"


def check(path: Path) -> None:
    """Refuse what is plainly not a whole GGUF model, before llama.cpp sees it."""
    if path.is_dir():
        inside = filenames.models_among(path.glob("*"))
        hint = f" Did you mean {inside[0]}?" if inside else ""
        raise InputError(f"{path} is a folder, not a GGUF file.{hint}")
    with files.open_input(path) as file:
        start = file.read(64)
    if not start.startswith(b"GGUF") or len(start) < _HEADER_BYTES:
        raise InputError(f"{path} is {_describe(start)}.")
    first, *later = filenames.part_paths(path)
    if path != first:
        raise InputError(f"{path} is a later part of a split model; load part 1, {first}.")
    for part in later:
        if not part.exists():
            raise InputError(f"{path} is part of a split model, and needs {part.name} beside it.")


def check_adapter(path: Path) -> None:
    """Refuse what is plainly not a GGUF adapter, before the model is loaded."""
    convert = "llama.cpp's convert_lora_to_gguf.py converts a PEFT adapter to one."
    if path.is_dir():
        raise InputError(f"`lora` takes a GGUF file, and {path} is a folder. {convert}")
    with files.open_input(path) as file:
        start = file.read(_HEADER_BYTES)
    if not start.startswith(b"GGUF"):
        raise InputError(f"`lora` takes a GGUF file, and {path} is not one. {convert}")


def _describe(start: bytes) -> str:
    """Say what a file that is no GGUF model seems to be, from its first bytes."""
    if not start:
        return "empty (0 bytes); download it again"
    if b"GGUF".startswith(start[:4]):
        return f"a GGUF file of only {len(start)} bytes: {_CUT_SHORT}"
    if start[8:10] == b'{"':
        return "a safetensors file, not a GGUF model"
    text = start.lower().lstrip(b"\xef\xbb\xbf \t\r\n")
    known = (what for magic, what in _IMPOSTORS.items() if text.startswith(magic))
    return next(known, "not a GGUF model")


def check_writes_text(path: Path, metadata: Callable[[str], str | None]) -> None:
    """Refuse an adapter or an embedding model. `metadata` looks up a key in the GGUF header."""
    if metadata("general.type") == "adapter":
        raise InputError(f"{path} is an adapter, not a model. Give it as the `lora` of its model.")
    kind = metadata("general.architecture") or ""
    pooled = metadata(f"{kind}.pooling_type") not in (None, "0")
    if pooled or "bert" in kind or metadata(f"{kind}.attention.causal") in ("false", "False"):
        raise InputError(f"{path} is an embedding model ({kind}); it cannot write text.")


def explain(path: Path, complaint: str) -> DialError:
    """Say why llama.cpp would not load this file. `complaint` is what it logged."""
    from gguf import GGUFReader  # too slow for files that do load

    try:
        fields = GGUFReader(path).fields
    except (ValueError, LookupError, OverflowError, MemoryError):
        return InputError(f"{path} is a GGUF file that is {_CUT_SHORT}.")
    check_writes_text(path, lambda key: str(fields[key].contents()) if key in fields else None)
    return InputError(f"llama.cpp cannot load {path}: {complaint}")


def amount(size: float) -> str:
    """Format a number of bytes, as in "386 MB"."""
    if size < 1e6:
        return f"{size / 1e3:.0f} kB"
    return f"{size / 1e9:.1f} GB" if size >= 1e9 else f"{size / 1e6:.0f} MB"


def fingerprint(path: Path) -> str:
    """Tell models apart without reading gigabytes: a hash of the size and 256 even samples."""
    digest = hashlib.sha256()
    for part in filenames.part_paths(path):
        size = part.stat().st_size
        digest.update(str(size).encode())
        with part.open("rb") as file:
            for offset in range(0, size, max(2**15, size // 256)):
                file.seek(offset)
                digest.update(file.read(2**15))
    return digest.hexdigest()[:32]
