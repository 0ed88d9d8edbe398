"""Export a preset for another tool. Each export turns off that tool's own default truncation."""

from collections.abc import Callable

from dial.request.exports import llama, ollama, openai, transformers
from dial.request.exports.common import Exported, LocalModel
from dial.request.presets import Preset

__all__ = ["TOOLS", "Exported", "LocalModel"]

TOOLS: dict[str, Callable[[Preset, LocalModel], Exported]] = {
    "llama.cpp": llama.export,
    "ollama": ollama.export,
    "openai": openai.export,
    "transformers": transformers.export,
}
