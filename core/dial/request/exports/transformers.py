"""A preset as the settings for transformers' `generate`."""

from dial.jsonio import Json
from dial.request.exports.common import (
    INT32_MAX,
    Exported,
    LocalModel,
    min_p_for,
    order_mismatch,
    token_limit,
    unsupported,
)
from dial.request.presets import Preset


def export(preset: Preset, found: LocalModel) -> Exported:
    """Export as the keywords of a `GenerationConfig`."""
    sampler = preset.sampler
    lacks = unsupported(preset, "temp top_k top_p min_p typical repeat_penalty max_tokens stop")
    lacks += order_mismatch(sampler, temp_last=False)
    body: Json = {"do_sample": bool(sampler.temp), "repetition_penalty": sampler.repeat_penalty}
    if sampler.temp:
        body |= {"temperature": sampler.temp, "top_k": sampler.top_k, "top_p": sampler.top_p}
        body |= {"typical_p": sampler.typical, "min_p": min_p_for(sampler, temp_last=False)}
    if sampler.temp and sampler.typical < 1 and (sampler.top_p < 1 or sampler.min_p):
        lacks.append("typical before top-p and min-p")
    if sampler.repeat_penalty != 1 and sampler.penalty_window < INT32_MAX:
        lacks.append("penalty-window: it penalises the whole text")
    if token_limit(preset) > 0:
        body["max_new_tokens"] = token_limit(preset)
    if stop := preset.options.get("stop"):
        body["stop_strings"] = list(stop)
    return Exported(body, lacks)
