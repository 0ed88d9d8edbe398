"""A preset as a Modelfile for Ollama."""

from dial import defaults
from dial.request.examples import as_messages
from dial.request.exports.common import (
    Exported,
    LocalModel,
    adapter_path,
    min_p_for,
    number,
    order_mismatch,
    setting,
    token_limit,
    unsupported,
)
from dial.request.presets import Preset

_PENALTIES = ("repeat_penalty", "frequency_penalty", "presence_penalty")


def export(preset: Preset, found: LocalModel) -> Exported:
    """Export as the text of a Modelfile."""
    sampler, options = preset.sampler, preset.options
    supported = "temp top_k top_p min_p typical ctx max_tokens stop system examples think lora"
    lacks = unsupported(preset, supported, *_PENALTIES)
    lacks += order_mismatch(sampler, temp_last=True)
    parameters = {
        "temperature": sampler.temp,
        "top_k": sampler.top_k,
        "top_p": sampler.top_p,
        "min_p": min_p_for(sampler, temp_last=True),
        **{name: getattr(sampler, name) for name in _PENALTIES},
        "repeat_last_n": setting(preset, "penalty_window"),
        "num_predict": token_limit(preset),
    }
    if sampler.typical < 1:
        parameters["typical_p"] = sampler.typical

    model = preset.model or defaults.MODEL
    source = model.removeprefix("ollama:") if model.startswith("ollama:") else found.path or model
    lines = [f"FROM {' '.join(source.splitlines())}"]
    if adapter := adapter_path(preset):
        lines.append(f"ADAPTER {' '.join(adapter.splitlines())}")
    lines += [f"PARAMETER {name} {number(value)}" for name, value in parameters.items()]
    if preset.ctx:
        lines.append(f"PARAMETER num_ctx {preset.ctx}")
    texts = [("stop", "PARAMETER stop", stop) for stop in options.get("stop", ())]
    if system := preset.request.system_message:
        texts.append(("system", "SYSTEM", system))
    for message in as_messages(preset.request.example_turns):
        texts.append(("example", f"MESSAGE {message['role']}", message["content"]))
    for name, command, text in texts:
        if '"""' in f'{text}"':  # it would close its own quotes
            lacks.append(f"the quotes in its {name} text, which is left out")
        elif name != "stop" or "\n" in text or '"' in text:
            lines.append(f'{command} """{text}"""')
        else:
            lines.append(f'{command} "{text}"')
    return Exported("".join(f"{line}\n" for line in lines), lacks, _notes(preset))


def _notes(preset: Preset) -> list[str]:
    """Say what a request must carry, because Ollama does not take it from the Modelfile."""
    sampler = preset.sampler
    sent = {"temperature": sampler.temp, "top_p": sampler.top_p}
    fields = " and ".join(f'"{name}": {number(value)}' for name, value in sent.items())
    notes = [
        "Ollama's OpenAI routes (/v1) replace the Modelfile's temperature and top_p with 1, so "
        f"send {fields} in each request there."
    ]
    if preset.request.think:
        notes.append("Ollama reasons by default if the model can, as this preset does.")
    else:
        notes.append(
            'Ollama reasons by default if the model can, and this preset does not. Send "think": '
            'false, or "reasoning_effort": "none" to /v1, or give `ollama run` --think=false.'
        )
    return notes
