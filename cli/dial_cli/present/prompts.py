"""`generate --show-prompt`: the text that the model would be given."""

from typing import TYPE_CHECKING

from dial.request.request import Request
from dial_cli.options.output import Display, Format
from dial_cli.terminal import streams
from dial_cli.views import spelling

if TYPE_CHECKING:
    from dial.engine.engine import Engine


def show(request: Request, engine: "Engine", display: Display) -> None:
    """Print a request's prompt, special tokens included. A pipe gets no newline added."""
    prompt = request.tokenised(engine, heal=False)
    lead = prompt.lead
    text = b"".join(map(engine.info.vocabulary.spelling, prompt.tokens)).decode(errors="replace")
    if lead.prefill is not None and lead.may_reason:
        streams.notice("the prefill is not in the prompt: it follows the model's reasoning.")
    elif lead.space:  # the prefill's last space is held back for the first token to begin with
        text += " "
    if display.format is not Format.TEXT:
        streams.write_json({"prompt": text, "prompt_tokens": len(prompt.tokens)})
    elif display.on_screen:
        streams.write(text + spelling.final_newline(text))
    else:
        streams.write(text)
