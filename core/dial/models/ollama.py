"""Ollama's store: a manifest for each model, which names its layers."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from dial import files, jsonio
from dial.errors import InputError
from dial.jsonio import Json
from dial.models.packaging import Packaging

ADVICE = (
    "Ollama packs some models for its own engine alone. Look on huggingface.co for this model in a "
    "repository ending in -GGUF, and give that to `model`."
)
_LAYER = "application/vnd.ollama.image."
_MANIFEST_FOLDERS = ("manifests-v2", "manifests")  # in the order that Ollama looks in them
_PUBLIC_HOSTS = ("ollama.com", "registry.ollama.ai")

Layers = dict[str, list[Path]]
"""The files of each kind of layer that a model has."""


def models() -> Iterator[tuple[str, Path]]:
    return ((name, layers["model"][-1]) for name, layers in _manifests().items())


def packaging(name: str) -> Packaging:
    """What Ollama keeps beside this model's weights. It is empty for any other tool's model."""
    if not name.startswith("ollama:"):
        return Packaging()
    stored = {f"ollama:{each}": layers for each, layers in _manifests().items()}
    spellings = (name, f"{name}:latest", name.removesuffix(".gguf"))
    layers = next((stored[each] for each in spellings if each in stored), {})
    if "messages" in layers:
        raise InputError(
            f"{name} has a layer of its own for 'messages', which dial cannot apply. "
            f"The model without it is `model` {layers['model'][-1]}."
        )
    system, template, parameters = (
        files.read_file(layers[kind][-1]) if kind in layers else ""
        for kind in ("system", "template", "params")
    )
    prompt_only = re.fullmatch(r"\s*(\{\{-?\s*\.Prompt\s*-?\}\}\s*)?", template)
    return Packaging(
        system=system.strip() or None,
        parameters=jsonio.loads(parameters or "{}", f"{name}'s parameters"),
        adapters=tuple(layers.get("adapter", ())),
        has_template=not prompt_only,
    )


def _manifests() -> dict[str, Layers]:
    """The layers of each model, by its name and tag."""
    stores = [Path.home() / ".ollama/models", Path("/usr/share/ollama/.ollama/models")]
    if chosen := os.environ.get("OLLAMA_MODELS"):
        stores = [Path(chosen).expanduser()]
    found: dict[str, Layers] = {}
    for store in stores:
        for folder in _MANIFEST_FOLDERS:
            for manifest in sorted(store.glob(f"{folder}/*/*/*/*")):
                with suppress(OSError, ValueError, LookupError, TypeError, AttributeError):
                    found.setdefault(_name(manifest), _layers(store, manifest))  # or it is skipped
    return found


def _name(manifest: Path) -> str:
    """A model's name as Ollama shows it, from the path of its manifest."""
    host, owner, model, tag = manifest.parts[-4:]
    if host.lower() in _PUBLIC_HOSTS:
        return f"{owner}/{model}:{tag}".removeprefix("library/")
    return f"{host.replace('%3A', ':')}/{owner}/{model}:{tag}"


def _layers(store: Path, manifest: Path) -> Layers:
    """Read a manifest. It raises if the manifest is damaged, or has no GGUF weights here."""
    body = json.loads(manifest.read_bytes())
    if "manifests" in body:  # a list of builds for several engines, of which few were downloaded
        builds = [each for each in body["manifests"] if each.get("format", "gguf") == "gguf"]
        builds.sort(key=lambda each: each.get("runner") != "llamacpp")
        held = [blob for each in builds if (blob := _blob(store, each)).exists()]
        body = json.loads(held[0].read_bytes())
    layers: Layers = {}
    for layer in body["layers"]:
        kind = layer["mediaType"].removeprefix(_LAYER)
        layers.setdefault(kind, []).append(_blob(store, layer))
    layers["model"][-1].stat()
    return layers


def _blob(store: Path, entry: Json) -> Path:
    """The file that an entry of a manifest names."""
    return store / "blobs" / Path(entry["digest"].replace(":", "-")).name
