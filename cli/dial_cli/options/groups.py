"""Lets a command take a dataclass of options as one parameter, which Typer alone cannot."""

import inspect
from collections.abc import Callable, Iterator
from dataclasses import dataclass, is_dataclass
from typing import Any, get_args

from typer.models import OptionInfo


@dataclass(frozen=True, eq=False)
class Many:
    """Marks a field that gathers these options in a dict, by name."""

    parameters: list[inspect.Parameter]


def expanded(command: Callable[..., None]) -> Callable[..., None]:
    """The same command, with each group's options in its signature."""

    def call(**values: Any) -> None:
        _call(command, values)

    parameters = [each.replace(kind=each.KEYWORD_ONLY) for each in _flatten(command)]
    call.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    call.__annotations__ = {each.name: each.annotation for each in parameters}
    call.__doc__ = command.__doc__
    return call


def _parameters(target: Any) -> list[inspect.Parameter]:
    return list(inspect.signature(target).parameters.values())


def _marker(parameter: inspect.Parameter) -> object:
    return (get_args(parameter.annotation) or [None])[-1]


def _flatten(target: Any) -> Iterator[inspect.Parameter]:
    for parameter in _parameters(target):
        if is_dataclass(parameter.annotation):
            yield from _flatten(parameter.annotation)
        elif isinstance(many := _marker(parameter), Many):
            yield from many.parameters
        else:
            yield parameter


def _call(target: Any, values: dict[str, Any]) -> Any:
    def value(parameter: inspect.Parameter) -> Any:
        if is_dataclass(parameter.annotation):
            return _call(parameter.annotation, values)
        if isinstance(many := _marker(parameter), Many):
            return {each.name: values[each.name] for each in many.parameters if values[each.name]}
        return values[parameter.name]

    return target(**{parameter.name: value(parameter) for parameter in _parameters(target)})


def as_arguments(group: Any) -> Iterator[str]:
    """The command-line words that give a group of options these values."""
    for parameter in _parameters(type(group)):
        value, option = getattr(group, parameter.name), _marker(parameter)
        if isinstance(option, OptionInfo) and value != parameter.default:
            for each in value if isinstance(value, list) else [value]:
                # Inside Annotated, Typer keeps an option's first name as its default.
                yield str(option.default)
                if each is not True:
                    yield str(each)
