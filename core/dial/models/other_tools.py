"""The GGUF files that other tools already hold. dial only ever reads them."""

import json
import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from dial.models import filenames

Found = Iterator[tuple[str, Path]]


def _folders(variable: str, *usual: Path) -> list[Path]:
    chosen = os.environ.get(variable)
    return [Path(chosen).expanduser()] if chosen else list(usual)


def _files(folder: Path) -> Found:
    for path in filenames.models_among(folder.rglob("*")):
        yield path.relative_to(folder).with_suffix("").as_posix(), path


def _ollama() -> Found:
    usual = Path.home() / ".ollama/models", Path("/usr/share/ollama/.ollama/models")
    for store in _folders("OLLAMA_MODELS", *usual):
        for manifest in sorted(store.glob("manifests/*/*/*/*")):
            name = "/".join(manifest.parts[-4:-1])
            name = name.removeprefix("registry.ollama.ai/").removeprefix("library/")
            with suppress(OSError, ValueError, LookupError, TypeError):  # not ours to repair
                for layer in json.loads(manifest.read_bytes())["layers"]:
                    blob = store / "blobs" / Path(layer["digest"].replace(":", "-")).name
                    if layer["mediaType"] == "application/vnd.ollama.image.model" and blob.exists():
                        yield f"{name}:{manifest.name}", blob


def _lm_studio() -> Found:
    for folder in (".lmstudio/models", ".cache/lm-studio/models"):
        yield from _files(Path.home() / folder)


def _llama_cpp() -> Found:
    from platformdirs import user_cache_path

    for folder in _folders("LLAMA_CACHE", user_cache_path("llama.cpp", False, opinion=False)):
        yield from _repositories(folder)
        yield from (found for found in _files(folder) if not found[0].startswith("models--"))


def _hugging_face() -> Found:
    from huggingface_hub.constants import HF_HUB_CACHE

    return _repositories(Path(HF_HUB_CACHE))


def _repositories(cache: Path) -> Found:
    """The Hub's cache layout. Newer snapshots come later, so their files win."""
    for snapshot in sorted(cache.glob("models--*/snapshots/*"), key=os.path.getmtime):
        repo = snapshot.parts[-3].removeprefix("models--").replace("--", "/")
        yield from ((f"{repo}/{name}", path) for name, path in _files(snapshot))


TOOLS: dict[str, Callable[[], Found]] = {
    "ollama": _ollama,
    "lmstudio": _lm_studio,
    "llamacpp": _llama_cpp,
    "hf": _hugging_face,
}


def held_by(tool: str) -> dict[str, Path]:
    found: dict[str, Path] = {}
    with suppress(PermissionError):  # another user's store
        found.update((f"{tool}:{name}", path) for name, path in TOOLS[tool]())
    return found
