"""A preset as the body of a request to OpenAI."""

from dial.jsonio import Json
from dial.request.examples import as_messages
from dial.request.exports import strict_schema
from dial.request.exports.common import (
    Exported,
    LocalModel,
    order_mismatch,
    schema_of,
    token_limit,
    unsupported,
)
from dial.request.presets import Preset
from dial.sampling.settings import label
from dial.text.messages import Message

_MAX_STOPS = 4


def export(preset: Preset, found: LocalModel) -> Exported:
    """Export as the body of a chat completion request."""
    sampler, options = preset.sampler, preset.options
    supported = (
        "temp top_p frequency_penalty presence_penalty max_tokens stop system schema examples"
    )
    lacks = unsupported(preset, supported, "penalty_scope")
    lacks += order_mismatch(sampler, temp_last=False)
    if sampler.temp > 2:
        lacks.append("a temperature above 2")
    for name in ("frequency_penalty", "presence_penalty"):
        if abs(getattr(sampler, name)) > 2:
            lacks.append(f"a {label(name)} outside -2 to 2, and refuses the request")
    if len(options.get("stop", ())) > _MAX_STOPS:
        lacks.append(f"more than {_MAX_STOPS} stop strings, and refuses the request")
    body: Json = {
        "temperature": sampler.temp,
        "top_p": sampler.top_p,
        "frequency_penalty": sampler.frequency_penalty,
        "presence_penalty": sampler.presence_penalty,
    }
    has_penalty = sampler.frequency_penalty or sampler.presence_penalty
    if has_penalty and sampler.penalty_scope == "window":
        lacks.append(
            "the penalties' window: it counts the whole answer, and not the prompt; sweep with "
            "--penalty-scope answer for an exact match"
        )
    if token_limit(preset) > 0:
        body["max_completion_tokens"] = token_limit(preset)
    if stop := options.get("stop"):
        body["stop"] = list(stop)
    schema = schema_of(preset)
    if schema is not None:
        named: Json = {"name": "answer", "schema": schema}
        if obstacles := strict_schema.obstacles(schema):
            lacks.append(
                f"{', '.join(obstacles)} in a strict schema, so strict is left out, and an answer "
                "may not fit the schema"
            )
        else:
            named["strict"] = True
        body["response_format"] = {"type": "json_schema", "json_schema": named}
    messages: list[Message] = []
    if system := preset.request.system_message:
        messages.append({"role": "system", "content": system})
    messages += as_messages(preset.request.example_turns)
    if messages:
        body["messages"] = messages
    return Exported(body, lacks)
