"""The templates of a job's requests, and what they ask of each case."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from dial.errors import InputError
from dial.request import filling
from dial.request.case import Case
from dial.request.prompt_template import TemplateCheck, blanks, fields_hint, normal_name, value_of
from dial.request.request import Request

_NO_LABELS = "there is no `choice` for {labels} to list, so the braces go to the model."


class JobTemplates:
    """Checks that each case can fill the templates, and marks the cases that are examples.

    A template that a preset keeps is used later on input of other shapes, so it has two more rules.
    If it has one field, any plain prompt fills that. If it has several, a case must have them all.
    """

    def __init__(self, requests: Sequence[Request], fills_messages: bool) -> None:
        templates = dict.fromkeys(request.template for request in requests)
        texts = [text for text in templates if text is not None]
        kept = [each.template for each in requests if each.template and each.keeps_template]
        self._checks = [TemplateCheck(_without_labels(text)) for text in texts]
        self._texts, self._kept = texts, list(dict.fromkeys(kept))
        self.names = {normal_name(name) for text in texts for name in blanks(text)}
        """Every name in braces."""
        self.fields = {name for text in texts for name in filling.fields_of(text)}
        """Those of the names that a case must supply."""
        self.prompt_blanks = {"text", *_only_fields(self._kept)}
        self.need_prompt = None in templates
        self.take_messages = fills_messages or len(self._kept) == len(texts)
        self._lacks_labels = any(map(_names_labels_in_vain, requests))
        self._examples: dict[str | None, set[str]] = defaultdict(set)
        """For each template, the essence of each example."""
        for template, examples in {(request.template, request.examples) for request in requests}:
            for example in examples:
                if example.fills(template):
                    self._examples[template].add(
                        filling.essence(template, example.values(template))
                    )

    def checked_prompt(self, case: Case) -> Case:
        """Check the only prompt of a command, which fills any template of one field."""
        self.prompt_blanks |= set(_only_fields(self._texts))
        return self.checked(case)

    def checked(self, case: Case) -> Case:
        if self._checks:
            case = replace(case, prompt_blanks=self.prompt_blanks)
        notes = list(case.notes)
        for template in self._kept:
            _require_every_field(template, case)
        for check in self._checks:
            check.check(case.values)
            notes += check.notes
        if self._lacks_labels and not _brings_labels(case):
            notes.append(_NO_LABELS)
        shown = self._examples.items()
        is_example = any(texts and case.essence(template) in texts for template, texts in shown)
        return replace(case, notes=tuple(notes), is_example=is_example)


def _only_fields(templates: Sequence[str]) -> list[str]:
    """The field of each template that has only one."""
    return [names[0] for names in map(filling.fields_of, templates) if len(names) == 1]


def _without_labels(template: str) -> str:
    if filling.LABELS in filling.fields_of(template):
        return template
    return re.sub(rf"\{{+ *{filling.LABELS} *\}}+", "", template, flags=re.IGNORECASE)


def _names_labels_in_vain(request: Request) -> bool:
    names = blanks(f"{request.system or ''} {request.template or ''}")
    return not request.labels and filling.LABELS in map(normal_name, names)


def _brings_labels(case: Case) -> bool:
    return "constraint" in case.own_fields or value_of(filling.LABELS, case.fields) is not None


def _require_every_field(template: str, case: Case) -> None:
    names = filling.fields_of(template)
    if len(names) > 1 and any(value_of(name, case.values) is None for name in names):
        hint = f" {fields_hint(case.fields)}" if case.id is not None else ""
        raise InputError(
            f"the template has several fields ({', '.join(names)}), so it needs a table that has "
            f"them all.{hint}"
        )
