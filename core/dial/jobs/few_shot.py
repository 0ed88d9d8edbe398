"""Finds a job's examples and labels: in a file of examples, or among the cases themselves."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from dial import jsonio
from dial.errors import InputError
from dial.jobs.sources import CaseSource
from dial.judges.judges import Judges
from dial.request import answers, filling
from dial.request.case import Case
from dial.request.examples import Example, drawn, in_drawing_order
from dial.request.gold import is_missing
from dial.request.gold_fields import GoldFields
from dial.request.prompt_template import fields_hint, normal_name, value_of
from dial.request.reader import Reader
from dial.request.request import Request
from dial.request.schema_fields import properties_of
from dial.text.constraint import Constraint


@dataclass(frozen=True)
class FewShot:
    """Where the examples are, and which column has the labels."""

    examples: CaseSource | None = None
    choice_from: str | None = None

    def fields(
        self,
        requests: Sequence[Request],
        judges: Judges | None = None,
        cases: CaseSource | None = None,
        keep: Sequence[str] = (),
    ) -> Request:
        """Work out the `examples` and the `constraint` to add to these requests."""
        shots = [request.shots for request in requests]
        lacks_examples = any((each.shots or 0) > len(each.examples) for each in requests)
        sets_aside = lacks_examples and not self.examples
        gold_names = judges.options.gold_names if judges else []
        replaced = ["examples"] if self.choice_from is None else ["examples", "constraint"]
        requests = [request.without(*replaced).but(shots=0) for request in requests]
        read: list[Case] = []
        if judges and cases and (self.choice_from is not None or sets_aside):
            read = _good_cases(cases, judges.reader(requests, keep))
        given = list(self._given(requests, gold_names))

        found = Request(constraint=self._choice([*given, *read]))
        requests = [request.but(**found.given) for request in requests]
        if self.examples:
            pool = [_checked_example(case, requests, self.examples.name) for case in given]
        elif sets_aside and gold_names:
            pool = _spare_examples(read, requests)
        elif sets_aside:
            cure = "`examples`, or `gold` to take them from the cases" if cases else "`examples`"
            raise InputError(f"`shots` asks for more examples than there are. Give {cure}.")
        else:
            return found
        most = None if None in shots and self.examples else max(each or 0 for each in shots)
        if sets_aside and (most or 0) > len(pool):
            raise InputError(
                f"`shots` asks for {most:,} examples, and only {len(pool):,} of the cases can be "
                "spared: some must be left to judge, and each label must keep one."
            )
        return found.but(examples=drawn(tuple(pool), most))

    def _given(self, requests: Sequence[Request], gold_names: Sequence[str]) -> Iterator[Case]:
        """The rows of the file of examples, each with its answer as its gold."""
        if not self.examples:
            return
        name = self.examples.name
        reader = Reader(requests)
        rows = self.examples.peek(reader)
        if not rows:
            raise InputError(f"{name} holds no examples.")
        first = next((row for row in rows if row.fields), rows[0])
        if not first.fields:
            raise InputError(f"{name}, line {first.line}: {first.error}")
        columns = self._answer_columns(list(first.fields), reader.blanks, gold_names)
        gold = GoldFields(columns, must_be_label=False)
        for row in self.examples.peek(Reader(requests, gold=gold)):
            if row.error or not row.gold:
                raise InputError(f"{name}, line {row.line}: {row.error or 'it has no answer.'}")
            yield row

    def _answer_columns(
        self, columns: list[str], in_template: set[str], gold_names: Sequence[str]
    ) -> Sequence[str]:
        used = {"id", "prompt", "messages", *in_template}
        left = [column for column in columns if normal_name(column) not in used]
        for names in (gold_names, ["answer"], [self.choice_from or ""]):
            if names and set(map(normal_name, names)) <= set(map(normal_name, left)):
                return names
        if len(left) == 1:
            return left
        if not left and "messages" in columns:
            return ["assistant"]
        raise InputError(
            'it is not clear which column of the `examples` holds the answers: call it "answer". '
            f"{fields_hint(columns)}"
        )

    def _choice(self, cases: Sequence[Case]) -> Constraint | None:
        """The choice among a column's values. Of "Sales" and "sales", the commoner one stands."""
        column = self.choice_from
        if column is None:
            return None
        if not cases:
            raise InputError("`choice_from` names a column of the cases or `examples`; give those.")
        values = [value_of(column, case.fields) for case in cases]
        texts = Counter(_as_text(value).strip() for value in values if not is_missing(value))
        labels: dict[str, str] = {}
        for text, _ in texts.most_common():
            labels.setdefault(" ".join(text.casefold().split()), text)
        if not labels:
            hint = fields_hint(cases[0].fields)
            raise InputError(f"`choice_from` {column}: no row has a value in that column. {hint}")
        if len(labels) == 1:
            raise InputError(
                f"`choice_from` {column} has only the one label {next(iter(texts))!r}, so every "
                "answer would be that."
            )
        return Constraint.choice(sorted(labels.values()))


def _good_cases(source: CaseSource, reader: Reader) -> list[Case]:
    """The cases that can be read. The job itself reports the others, unless there are no more."""
    cases = source.peek(reader)
    if not cases:
        raise InputError(f"{source.name} holds no prompts.")
    good = [case for case in cases if not case.error]
    if not good:
        raise InputError(f"{source.name}, line {cases[0].line}: {cases[0].error}")
    return good


def _checked_example(case: Case, requests: Sequence[Request], name: str) -> Example:
    """Make an example of a row that the user gave as one. Nothing in it may go unused."""
    try:
        if unused := set(case.own_fields) - {"prompt", "seed"}:
            raise InputError(f"an example is a prompt and an answer, and has no {min(unused)!r}.")
        return _example(case, requests)
    except InputError as error:
        raise InputError(f"{name}, line {case.line}: {error}") from error


def _spare_examples(cases: Iterable[Case], requests: Sequence[Request]) -> list[Example]:
    """The cases that may become examples. If answers are labels, each keeps one case to judge."""
    distinct = {}
    for case in cases:
        if case.gold:
            with case.naming_errors():
                distinct[case.essence(requests[0].template)] = _example(case, requests)
    ordered = in_drawing_order(distinct.values())
    by_answer = defaultdict(list)
    for example in ordered:
        by_answer[example.answer].append(example)
    if requests[0].labels or 2 * len(by_answer) <= len(ordered):
        return [example for each in by_answer.values() for example in each[:-1]]
    return ordered[:-1]


def _example(case: Case, requests: Sequence[Request]) -> Example:
    prompt = case.request.prompt
    if not isinstance(prompt, str) and sum(each["role"] != "system" for each in prompt) > 1:
        raise InputError("it is a conversation, and an example is one prompt and its answer.")
    templates = dict.fromkeys(request.template or "{text}" for request in requests)
    names = {name for template in templates for name in filling.fields_of(template)}
    for name in case.fields:  # a name such as "Q1: Why?" is known to be a field only from a case
        if any(f"{{{name}}}" in template for template in templates):
            names.add(normal_name(name))
    values = case.values if requests[0].template else {"text": case.request.question}
    pairs = tuple((name, _as_text(value_of(name, values))) for name in sorted(names))
    return Example(pairs[0][1] if len(pairs) == 1 else pairs, _answer(case, requests[0]))


def _answer(case: Case, request: Request) -> str:
    """A case's right answer, as the model should write it."""
    gold = case.gold
    assert gold
    if passing := gold.among(request.labels):
        return passing[0]
    if request.labels:
        raise InputError(f"its answer {gold.short[:60]!r} is none of the labels.")
    properties = properties_of(request.constraint)
    fields = answers.json_of(gold.model_answer)
    if not properties or not isinstance(fields, dict):
        return gold.model_answer
    values = {name: value_of(name, fields) for name in properties}
    typed = {name: _typed(value, properties[name]) for name, value in values.items()}
    return jsonio.dumps({name: value for name, value in typed.items() if value is not None})


def _typed(value: object, schema: object) -> object:
    """A cell's text as the number or truth value that its property's schema asks for."""
    kind = schema.get("type") if isinstance(schema, dict) else None
    if isinstance(value, str) and kind in ("integer", "number", "boolean"):
        with suppress(InputError):
            return jsonio.loads(value.lower(), "it")
    return value


def _as_text(value: object) -> str:
    return str(value) if isinstance(value, str) else jsonio.dumps(value)
