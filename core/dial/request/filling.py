"""What fills a template besides a case's own fields: a plain prompt, and the list of labels."""

from collections.abc import Sequence

from dial.jsonio import Json
from dial.request.prompt_template import blanks, fill, normal_name, value_of

LABELS = "labels"


def fields_of(template: str) -> list[str]:
    """The fields that a template asks of a case. `{labels}` is not one, unless it is alone."""
    names = list(dict.fromkeys(map(normal_name, blanks(template))))
    return [name for name in names if name != LABELS] or names


def with_defaults(fields: Json, defaults: Json) -> Json:
    """The fields, and each default for which there is no field."""
    return {name: defaults[name] for name in defaults if value_of(name, fields) is None} | fields


def filled(template: str, fields: Json, labels: Sequence[str]) -> str:
    """Fill a template. `{labels}` lists the labels of a choice, unless a field has that name."""
    return fill(template, with_defaults(fields, {LABELS: ", ".join(labels)} if labels else {}))


def essence(template: str | None, fields: Json) -> str:
    """What these fields bring to a prompt, in a form that is the same for two copies of a case."""
    values = (value_of(name, fields) for name in sorted(fields_of(template or "{text}")))
    return " ".join(word for value in values for word in str(value).casefold().split())
