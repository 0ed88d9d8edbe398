"""How each family of models marks its reasoning, as data."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

from dial.jsonio import Json

Part = Literal["between", "header", "thought", "answer"]
"""Where a model's output has got to. In `between`, any text but a marker begins the answer."""


@dataclass(frozen=True)
class ReasoningFormat:
    """The markers around one family's reasoning, and how its template switches reasoning on."""

    name: str
    signature: str
    """A chat template that holds this text is of this family."""
    opens: tuple[str, ...]
    """Reasoning follows each of these."""
    closes: tuple[str, ...]
    """Each of these ends reasoning or a header, or frames the answer."""
    headers: tuple[str, ...] = ()
    """What follows one of these is dropped, up to the next marker."""
    in_answer: bool = True
    """Whether a marker still counts once the answer has begun. If not, it is text there."""
    framed: bool = False
    """Whether a marker comes before the answer even with no reasoning."""
    always: bool = False
    """Whether it reasons even when switched off, only less."""
    begins: Part = "between"
    on: Json = field(default_factory=dict, compare=False)
    off: Json = field(default_factory=dict, compare=False)
    """The template's variables with `think` and without it, beside the usual ones."""
    skip: str = ""
    """With no variable for it, this text switches off reasoning that the template has opened."""
    past_answers: Json = field(default_factory=dict, compare=False)
    """Fields that the template wants in the assistant's messages."""
    to_answer: str = ""
    """What the model writes between its reasoning and its answer, if `closes[0]` is not enough."""

    @property
    def cutoff(self) -> str:
        """What dial writes to end the model's reasoning, so that it answers."""
        return self.to_answer or self.closes[0]

    def variables(self, think: bool) -> Json:
        """The template variables that turn reasoning on or off."""
        usual = {"enable_thinking": think, "thinking": think, "thinking_budget": -1 if think else 0}
        return usual | (self.on if think else self.off)

    @cached_property
    def markers(self) -> dict[str, Part]:
        """Each marker, longest first, and the part that it leads to."""
        kinds: dict[Part, tuple[str, ...]] = {
            "thought": self.opens,
            "between": self.closes,
            "header": self.headers,
        }
        pairs = [(marker, part) for part, markers in kinds.items() for marker in markers]
        return dict(sorted(pairs, key=lambda pair: -len(pair[0])))


def _effort(on: str, off: str) -> Json:
    return {"on": {"reasoning_effort": on}, "off": {"reasoning_effort": off}}


THINK = ReasoningFormat("think tags", "", ("<think>",), ("</think>",), in_answer=False)
_MUSE = ReasoningFormat(
    "Muse",
    "to=self<|message|>",
    ("to=self<|message|>",),
    ("to=user<|message|>", "<|message|>", "<|eom|>"),
    ("<|start|>",),
    framed=True,
    to_answer="<|eom|><|start|>assistant to=user<|message|>",
)
_K2_TAGS = ("ifm|think", "ifm|think_fast", "ifm|think_faster")

FORMATS = (
    ReasoningFormat(
        "Harmony (gpt-oss)",
        "<|channel|>",
        ("<|message|>",),
        ("final<|message|>", "json<|message|>", "JSON<|message|>"),
        ("<|channel|>", "<|start|>", "<|end|>"),
        framed=True,
        always=True,
        to_answer="<|end|><|start|>assistant<|channel|>final<|message|>",
        **_effort("high", "low"),
    ),
    ReasoningFormat("Gemma 4", "<channel|>", ("<|channel>thought", "<|channel>"), ("<channel|>",)),
    ReasoningFormat("Mistral", "[THINK]", ("[THINK]",), ("[/THINK]",)),
    ReasoningFormat("Seed-OSS", "<seed:think>", ("<seed:think>",), ("</seed:think>",)),
    ReasoningFormat(
        "Command",
        "<|START_THINKING|>",
        ("<|START_THINKING|>",),
        (
            "<|END_THINKING|>",
            "<|START_RESPONSE|>",
            "<|END_RESPONSE|>",
            "<|START_TEXT|>",
            "<|END_TEXT|>",
        ),
        framed=True,
        **_effort("high", "none"),
    ),
    ReasoningFormat(
        "Granite 3",
        "<response></response>",
        ("<think>",),
        ("</think>", "<response>", "</response>"),
    ),
    ReasoningFormat("Apertus", "<|inner_prefix|>", ("<|inner_prefix|>",), ("<|inner_suffix|>",)),
    ReasoningFormat(
        "Apriel",
        "[BEGIN FINAL RESPONSE]",
        ("Here are my reasoning steps:",),
        ("[BEGIN FINAL RESPONSE]", "[END FINAL RESPONSE]"),
        begins="thought",
    ),
    ReasoningFormat(
        "K2 Horizon",
        "<ifm|think>",
        tuple(f"<{tag}>" for tag in _K2_TAGS),
        tuple(f"</{tag}>" for tag in _K2_TAGS),
        always=True,
        past_answers={"reasoning_content": ""},
        **_effort("high", "low"),
    ),
    ReasoningFormat(
        "Kimi K3",
        "<|end_of_msg|>",
        ("<|open|>think<|sep|>",),
        ("<|sep|>",),
        ("<|open|>", "<|close|>"),
        to_answer="<|close|>think<|sep|><|open|>response<|sep|>",
    ),
    ReasoningFormat(
        "MiniMax M3",
        "<mm:think>",
        ("<mm:think>",),
        ("</mm:think>",),
        on={"thinking_mode": "enabled"},
        off={"thinking_mode": "disabled"},
    ),
    ReasoningFormat(
        "Hunyuan 3",
        "<think{}>",
        ("<think:opensource>",),
        ("</think:opensource>",),
        **_effort("high", "no_think"),
    ),
    ReasoningFormat(
        "Inkling",
        "<|content_thinking|>",
        ("<|content_thinking|>",),
        ("<|content_text|>", "<|end_message|>", "<|message_model|>"),
        framed=True,
        to_answer="<|end_message|><|message_model|><|content_text|>",
        **_effort("high", "none"),
    ),
    ReasoningFormat(
        "Solar Open",
        "<|begin|>assistant<|think|>",
        ("<|think|>",),
        ("<|content|>", "<|end|>"),
        ("<|begin|>",),
        framed=True,
        to_answer="<|end|><|begin|>assistant<|content|>",
        **_effort("high", "low"),
    ),
    replace(
        _MUSE, name="Muse Spark", signature="disable_reasoning", off={"disable_reasoning": True}
    ),
    replace(_MUSE, always=True, off={"reasoning_strength": "low"}),
    ReasoningFormat("Functionary", ">>>all", (), ("all\n",), in_answer=False, framed=True),
    replace(THINK, signature="<SPECIAL_12>", skip="</think>"),  # Nemotron Nano 2
    replace(THINK, signature="enable_thinking"),
    replace(THINK, signature="reasoning_effort", **_effort("high", "low")),
    THINK,
)
"""Tried in order. The last matches every template, as any model may use think tags unannounced."""


def format_of(template: str) -> ReasoningFormat:
    return next(each for each in FORMATS if each.signature in template)
