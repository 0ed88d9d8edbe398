"""One case of a job: a line of a batch, or a prompt of a sweep."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from dial.engine.run import CALIBRATED_FIELDS
from dial.errors import InputError
from dial.jsonio import Json
from dial.request import filling
from dial.request.gold import Gold
from dial.request.prompt_template import normal_name, value_of
from dial.request.request import Content, Request, merge
from dial.sampling.seeds import derive_seed

_RESULT_FIELDS = """error text finish seed model version settings prompt_tokens tokens seconds raw
    reasoning complete choices choices_mass passed judged_by votes""".split()  # noqa: SIM905


@dataclass(frozen=True, eq=False)
class Case:
    """One input of a job, with the request fields that it sets and its own data."""

    line: int
    id: str | int | None
    """None for the only prompt of a sweep or a comparison."""
    request: Request = field(default_factory=Request)
    """The fields that the case sets itself."""
    source: str = ""
    """The line as it was written."""
    fields: Json = field(default_factory=dict)
    """Everything in the line or row, under the names that the user gave."""
    expect: str | None = None
    """A regular expression that its answer must contain."""
    gold: Gold | None = None
    lacks_gold: bool = False
    """Whether the job has right answers and this case has none. It then gets no verdict."""
    is_example: bool = False
    """Whether the model is shown this very case as an example. It then gets no verdict."""
    prompt_blanks: Collection[str] = ("text",)
    """The names in a template that its prompt fills, where it has no such field."""
    notes: tuple[str, ...] = ()
    """Notices about how it was read. Each is shown once, however many cases have it."""
    error: InputError | None = None
    """What is wrong with it, if it cannot run."""

    @property
    def own_fields(self) -> Collection[str]:
        """The names of the fields that it sets. A system message among its messages counts."""
        given = self.request.given.keys()
        return given | {"system"} if self._opens_with_system else given

    @property
    def replaced_fields(self) -> Collection[str]:
        """The names of the job's fields that it replaces. Its banned phrases add to the job's."""
        return set(self.own_fields) - {"ban"} if self.request.ban else self.own_fields

    def merged(self, under: Request, over: Request | None = None) -> Request:
        """The whole request: the job's fields, then the case's own, then those of a grid's row."""
        if self.error:
            raise self.error
        over = over or Request()
        if self._opens_with_system:
            under = under.without("system")
        request = merge(under, self.request, over)
        if self.id is not None and "seed" not in self.request.given:
            request = request.but(seed=derive_seed(under.seed, self.id))
        if self._opens_with_system and over.system is not None:
            request = request.but(prompt=request.prompt[1:])
        if request.template is not None:
            request = request.but(prompt=self._filled(request.template, request))
        return request

    def _filled(self, template: str, request: Request) -> Content:
        """The prompt that a template makes. Of a conversation, it remakes the last message."""
        text = filling.filled(template, self.values, request.labels)
        if isinstance(request.prompt, str):
            return text
        return [*request.prompt[:-1], {**request.prompt[-1], "content": text}]

    @property
    def values(self) -> Json:
        """What a template can name: the case's fields, and its prompt."""
        prompt = self.request.question or value_of("prompt", self.fields)
        if prompt is None:
            return self.fields
        return filling.with_defaults(self.fields, dict.fromkeys(self.prompt_blanks, prompt))

    def essence(self, template: str | None) -> str:
        """What it brings to a prompt, in a form that is the same for any copy of it."""
        return filling.essence(
            template, self.values if template else {"text": self.request.question}
        )

    @property
    def is_judged(self) -> bool:
        return not self.lacks_gold and not self.is_example

    @property
    def _opens_with_system(self) -> bool:
        prompt = self.request.prompt
        return not isinstance(prompt, str) and prompt[0]["role"] == "system"

    @contextmanager
    def naming_errors(self) -> Iterator[None]:
        """Let an error in this block say which case it is about."""
        try:
            yield
        except InputError as error:
            if self.id is None:
                raise
            raise InputError(f"line {self.line}: {error}") from error

    def kept_fields(self, names: Iterable[str]) -> Json:
        """The values to copy into its result, for those of these fields that it has."""
        present = set(map(normal_name, self.fields))
        names = [name for name in names if normal_name(name) in present]
        kept = {name: value_of(name, self.fields) for name in names}
        if "text" in kept:  # the answer has that name
            kept["input_text"] = kept.pop("text")
        return kept


def check_keep(keep: Collection[str], is_calibrated: bool = False) -> None:
    """Refuse to keep a field under a name that a result has."""
    names = ["input_text" if name == "text" else name for name in set(keep)]
    taken = [*_RESULT_FIELDS, *(CALIBRATED_FIELDS if is_calibrated else ())]
    for name in names:
        if name in taken or names.count(name) > 1:
            raise InputError(f"`keep` {name} would overwrite a field of the result; rename it.")


def examples_note(count: int) -> str:
    if count == 1:
        return "1 case is also an example, so it is in no pass rate."
    return f"{count:,} cases are also examples, so they are in no pass rate."


def unused_note(name: str) -> str:
    return f'every case has its own "{name}", so the `{name}` given here is never used.'
