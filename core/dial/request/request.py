"""What a user asked for, as one value, and the table of its fields.

Options, keywords, cases, presets, server bodies and saved files all become a `Request`. It knows
which of its fields were given, so that `merge` can lay one request over another.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any

from dial import defaults, jsonio
from dial.calibration.calibration import Calibration
from dial.calibration.calibration import checked as checked_calibration
from dial.engine.run import Run
from dial.errors import ContextFull, InputError
from dial.jsonio import Json
from dial.request import examples as few_shot
from dial.request import field, filling, selection
from dial.request.examples import Example
from dial.request.field import DefaultLimit, Field, Kind, Scope
from dial.request.selection import Selection
from dial.sampling.sampler import Sampler
from dial.sampling.seeds import fresh_seed
from dial.sampling.settings import NAMES as SETTING_NAMES
from dial.text.constraint import Constraint
from dial.text.messages import Message
from dial.text.phrases import checked_phrases
from dial.text.tools import ToolUse, checked_choice, checked_tools

if TYPE_CHECKING:
    from dial.engine.engine import Engine
    from dial.text.prompt import Prompt

Content = str | Sequence[Message]
_SHORT_ANSWER = 16
_DEFAULT_LIMIT = DefaultLimit(defaults.TOKENS)
_ALWAYS_SAVED = ("max_tokens", "stop", "constraint", "system", "raw", "think")
"""The stored formats began with these. Any other field is saved only where it is set."""

TOOL_FIELDS = ("tools", "tool_choice", "parallel_tool_calls")
"""A case, a preset or Python may set these. They have no options."""


class Request:
    """Its fields are those below, and each setting of the sampler. None means "not given"."""

    prompt = Field[Content](Kind.OTHER, Scope.RUN, "")
    # These two defaults are not valid values: `completed` fills both fields in.
    seed = Field[int](
        Kind.NUMBER, Scope.RUN, -1, "The same seed gives the same text. Default: random."
    )
    max_tokens = Field[int](
        Kind.NUMBER,
        Scope.WRITING,
        0,
        "The most tokens to write; -1 is no limit.",
        check=field.token_limit,
        short="-n",
        spellings=(
            *("max_completion_tokens", "max_output_tokens", "max_new_tokens"),
            *("n_predict", "num_predict"),
        ),
    )
    system = Field[str | None](
        Kind.TEXT,
        Scope.WRITING,
        None,
        "The system message. {labels} lists the labels of a choice.",
        spellings=("system_prompt", "system_message"),
    )
    prefill = Field[str | None](
        Kind.TEXT, Scope.WRITING, None, "Make the answer begin with this text."
    )
    raw = Field[bool](
        Kind.SWITCH, Scope.WRITING, False, "Continue the prompt as it is, with no chat template."
    )
    think = Field[bool](
        Kind.SWITCH,
        Scope.WRITING,
        False,
        "Let a reasoning model reason before it answers.",
        spellings=("enable_thinking",),
    )
    think_budget = Field[int | None](
        Kind.NUMBER,
        Scope.WRITING,
        None,
        "Reason for at most N tokens, and then answer; -1 is no limit. Implies --think.",
        check=field.think_budget,
        spellings=(
            *("reasoning_budget", "reasoning_budget_tokens"),
            *("thinking_budget", "thinking_budget_tokens", "thinking_token_budget"),
        ),
    )
    stop = Field[tuple[str, ...]](
        Kind.TEXT_LIST,
        Scope.WRITING,
        (),
        r"Stop before this text; \n and \t work. Repeatable.",
        spellings=("stop_sequences", "stop_strings"),
    )
    ban = Field[tuple[str, ...]](
        Kind.TEXT_LIST,
        Scope.WRITING,
        (),
        "Never write this phrase: take it back and sample again. Repeatable.",
        check=checked_phrases,
        metavar="PHRASE",
    )
    constraint = Field[Constraint | None](Kind.OTHER, Scope.WRITING, None, check=field.constraint)
    tools = Field[tuple[Json, ...]](Kind.OTHER, Scope.WRITING, (), check=checked_tools)
    tool_choice = Field[str | Json](Kind.OTHER, Scope.WRITING, "auto", check=checked_choice)
    parallel_tool_calls = Field[bool](Kind.SWITCH, Scope.WRITING, True)
    template = Field[str | None](
        Kind.TEXT,
        Scope.JOB,
        None,
        "Build each prompt from this. {name} is filled from that column, and {text} from a plain "
        "line or prompt.",
    )
    examples = Field[tuple[Example, ...]](Kind.OTHER, Scope.JOB, (), check=few_shot.checked)
    shots = Field[int | None](
        Kind.NUMBER,
        Scope.JOB,
        None,
        "Show the model N examples, spread over the answers: from --examples, or else from the "
        "cases, which are then not judged.",
    )
    extract = Field[str | None](
        Kind.TEXT,
        Scope.JOB,
        None,
        "Take the last match of this, or its first group, as the answer for --gold and --vote.",
        metavar="REGEX",
    )
    vote = Field[int](
        Kind.NUMBER,
        Scope.JOB,
        1,
        "Write K samples, and take the commonest answer.",
        check=field.whole(1, defaults.MAX_SAMPLES),
        metavar="K",
    )
    vote_by = Field[str | None](
        Kind.TEXT,
        Scope.JOB,
        None,
        "What a vote compares: text (the whole answer), number (its last number) or either (the "
        "number if it has one). Default: what suits the gold answers, or else text.",
        check=field.one_of("text", "number", "either"),
        metavar="KIND",
    )
    model = Field[str](
        Kind.TEXT,
        Scope.MODEL,
        "",
        "A GGUF file, a name from `dial models list`, or owner/repo on huggingface.co. "
        f"Default: $DIAL_MODEL, or {defaults.MODEL}.",
        metavar="NAME",
        short="-m",
    )
    lora = Field[str | None](
        Kind.TEXT,
        Scope.MODEL,
        None,
        "Apply this LoRA adapter, a GGUF file, to the model. '' is none.",
        check=field.path,
        metavar="FILE",
    )
    lora_scale = Field[float](
        Kind.NUMBER,
        Scope.MODEL,
        1.0,
        "How strongly the adapter applies; 0 is not at all. Default: 1.",
        check=field.scale,
        metavar="X",
    )
    chat_template = Field[str | None](
        Kind.TEXT,
        Scope.MODEL,
        None,
        "Use this Jinja chat template, not the model's own.",
        metavar="FILE",
    )
    ctx = Field[int | None](
        Kind.NUMBER,
        Scope.MODEL,
        None,
        "The context size, for prompt and answer together. Default: the model's own.",
    )
    calibration = Field[Calibration | None](
        Kind.OTHER, Scope.MEASURED, None, check=checked_calibration
    )
    picked_from = Field[Selection | None](Kind.OTHER, Scope.MEASURED, None, check=selection.checked)

    def __init__(
        self,
        prompt: Content | None = None,
        sampler: Sampler | None = None,
        seed: int | None = None,
        max_tokens: int | None = None,
        **fields: Any,
    ) -> None:
        fields |= {"prompt": prompt, "seed": seed, "max_tokens": max_tokens}
        if not isinstance(sampler, Sampler | None):
            raise InputError(f"a sampler must be a Sampler, not {sampler!r}.")
        if unknown := fields.keys() - {*FIELDS, *SETTING_NAMES}:
            raise InputError(f"{min(unknown)!r} is not an option; those are {', '.join(FIELDS)}.")
        given = {name: value for name, value in fields.items() if value is not None}
        parsed = {name: getattr(sampler, name) for name in SETTING_NAMES} if sampler else {}
        if settings := {name: given.pop(name) for name in SETTING_NAMES if name in given}:
            checked = Sampler(**settings)
            parsed |= {name: getattr(checked, name) for name in settings}
        parsed |= {name: FIELDS[name].parse(value) for name, value in given.items()}
        if "think_budget" in parsed:
            check_reasoning_is_on(parsed)
            parsed["think"] = True
        self.given: Mapping[str, Any] = parsed
        """The fields that were set, by name."""

    @cached_property
    def sampler(self) -> Sampler:
        given = self.given
        return _sampler(*((name, given[name]) for name in SETTING_NAMES if name in given))

    def but(self, **changes: Any) -> Request:
        """A copy with these fields set."""
        return merge(self, Request(**changes))

    def without(self, *names: str) -> Request:
        """A copy in which these fields are not set."""
        return _of({name: value for name, value in self.given.items() if name not in names})

    def completed(self, max_tokens: int = _DEFAULT_LIMIT) -> Request:
        """A copy that can run: with a fresh seed and this token limit, where it has none."""
        return merge(Request(seed=fresh_seed(), max_tokens=max_tokens), self)

    @property
    def reasoning_limit(self) -> int | None:
        """The most tokens of reasoning, or None if any number will do."""
        return None if self.think_budget == field.NO_BUDGET else self.think_budget

    def stated(self, *scopes: Scope) -> dict[str, Any]:
        """The fields of these scopes that are not at their defaults, in the table's order."""
        values = {name: getattr(self, name) for name in names_in(*scopes)}
        return {name: value for name, value in values.items() if value != FIELDS[name].default}

    @property
    def question(self) -> str:
        """The prompt, or its last message."""
        return self.prompt if isinstance(self.prompt, str) else self.prompt[-1]["content"]

    @property
    def labels(self) -> tuple[str, ...]:
        """The labels of its choice, if it has one."""
        return self.constraint.labels if self.constraint else ()

    @property
    def system_message(self) -> str | None:
        """The system message as the model gets it, with `{labels}` filled in."""
        return self.system and filling.filled(self.system, {}, self.labels)

    @property
    def keeps_template(self) -> bool:
        """Whether examples or a calibration depend on its template, so that a preset holds it."""
        return bool(self.examples or self.shots is not None or self.calibration)

    @property
    def shown_examples(self) -> tuple[Example, ...]:
        return few_shot.drawn(self.examples, self.shots)

    @property
    def example_turns(self) -> list[tuple[str, str]]:
        """The question and the answer of each example that is shown."""
        return [(e.question(self.template, self.labels), e.answer) for e in self.shown_examples]

    @property
    def content(self) -> Content:
        """The prompt, after the examples."""
        turns = self.example_turns
        if not turns:
            return self.prompt
        if self.raw and isinstance(self.prompt, str):
            return few_shot.as_paragraphs(turns, self.prompt)
        return few_shot.as_turns(turns, self.prompt)

    def tokenised(self, engine: Engine, heal: bool = True) -> Prompt:
        try:
            return self._tokenised(engine, heal)
        except ContextFull as error:
            fitting = self._examples_that_fit(engine)
            if fitting is None:
                raise
            raise ContextFull(
                f"the {len(self.shown_examples):,} examples do not fit the context of "
                f"{engine.info.context_size:,} tokens. {fitting:,} would: give `shots` {fitting}."
            ) from error

    def check_examples_fit(self, engine: Engine) -> None:
        """Refuse a job at its start if its examples leave no room for any prompt."""
        if self.shown_examples:
            self.but(prompt="?").tokenised(engine)

    def _tokenised(self, engine: Engine, heal: bool = True) -> Prompt:
        if self.think_budget is not None:
            check_reasoning_is_on(self.given)
        return engine.prompter.prompt(
            self.content,
            system=self.system_message,
            raw=self.raw,
            think=self.think,
            prefill=self.prefill,
            heal=heal,
            tool_use=ToolUse.of(self.tools, self.tool_choice, self.parallel_tool_calls),
        )

    def _examples_that_fit(self, engine: Engine) -> int | None:
        """The most examples that leave room for a short answer. None if even 0 is too many."""
        room = engine.info.context_size - min(self.completed().max_tokens, _SHORT_ANSWER)

        def overflows(shots: int) -> bool:
            try:
                return len(self.but(shots=shots)._tokenised(engine).tokens) > room
            except ContextFull:
                return True

        too_many = bisect_left(range(len(self.shown_examples)), True, key=overflows)
        return too_many - 1 if too_many else None

    def run(self, engine: Engine, heal: bool = True) -> Run:
        """This request as that model reads it. It must be `completed`."""
        sampler = engine.check_sampler(self.sampler)
        prompt = self.tokenised(engine, heal)
        return Run(
            prompt,
            sampler,
            self.seed,
            self.max_tokens,
            self.stop,
            self.constraint,
            think_budget=self.reasoning_limit,
            ban=self.ban,
        )

    def to_json(self) -> Json:
        """The sampler, the seed and how to write. Each format keeps the prompt in its own way."""
        writing = {name: getattr(self, name) for name in _ALWAYS_SAVED} | self.stated(Scope.WRITING)
        writing["constraint"] = self.constraint and self.constraint.to_json()
        return {"settings": self.sampler.to_json(), "seed": self.seed, **writing}

    @staticmethod
    def from_json(body: Json, prompt: Content | None = None) -> Request:
        writing = {name: body.get(name) for name in names_in(Scope.WRITING)}
        writing["max_tokens"] = body["max_tokens"]
        writing["constraint"] = body["constraint"] and Constraint.from_json(body["constraint"])
        return Request(prompt, Sampler(**body["settings"]), int(body["seed"]), **writing)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Request) and self.given == other.given

    def __repr__(self) -> str:
        return f"Request({', '.join(f'{name}={value!r}' for name, value in self.given.items())})"


FIELDS: dict[str, Field[Any]] = {
    name: each for name, each in vars(Request).items() if isinstance(each, Field)
}


def names_in(*scopes: Scope) -> list[str]:
    return [name for name, each in FIELDS.items() if each.scope in scopes]


def merge(*layers: Request) -> Request:
    """Lay requests over each other. Each field comes from the last layer that sets it.

    The order is always: defaults, the preset, the options, the case, and the row of a grid.
    A layer that turns reasoning off drops the budget of those below it. A budget adds to the
    default token limit, to leave room for the answer. Bans add up, and an empty one ends them.
    """
    given: dict[str, Any] = {}
    for layer in layers:
        if "think_budget" in given and _turns_reasoning_off(layer.given):
            del given["think_budget"]
        earlier_ban = given.get("ban")
        given.update(layer.given)
        if earlier_ban and layer.given.get("ban"):
            given["ban"] = earlier_ban.with_those_of(layer.given["ban"])
    if "think_budget" in given and isinstance(given.get("max_tokens"), DefaultLimit):
        given["max_tokens"] = DefaultLimit(defaults.TOKENS + max(0, given["think_budget"]))
    return _of(given)


def check_reasoning_is_on(fields: Mapping[str, Any]) -> None:
    """Refuse fields that contradict a `think_budget`."""
    if fields.get("raw"):
        raise InputError("`raw` uses no chat template, so it has no reasoning for `think_budget`.")
    if _turns_reasoning_off(fields):
        raise InputError("`think_budget` turns reasoning on, but it is also turned off. Give one.")


def _turns_reasoning_off(fields: Mapping[str, Any]) -> bool:
    return bool(fields.get("raw")) or fields.get("think") is False


def as_plain_fields(values: Mapping[str, Any]) -> Json:
    """Some fields' values as a case or a preset would write them."""
    plain = dict(values)
    if constraint := plain.pop("constraint", None):
        plain.update([constraint.source or ("choice", constraint.labels)])
    if plain.get("tools"):  # as text, like a schema, since TOML has no null
        plain["tools"] = jsonio.dumps(plain["tools"])
    if plain.get("examples"):
        plain["examples"] = [each.to_json() for each in plain["examples"]]
    return {
        name: list(value) if isinstance(value, tuple) else value for name, value in plain.items()
    }


def _of(given: Mapping[str, Any]) -> Request:
    """Make a request of values that are known to be valid."""
    request = Request.__new__(Request)
    request.given = given
    return request


@lru_cache(maxsize=1024)
def _sampler(*settings: tuple[str, Any]) -> Sampler:
    """The cases of a job mostly have the same settings, and checking them is slow."""
    return Sampler(**dict(settings))
