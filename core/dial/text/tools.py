"""The tools that a request describes to a model, in OpenAI's form. dial never runs one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from dial import jsonio
from dial.errors import InputError
from dial.jsonio import Json
from dial.text.call_formats import HERMES, TOOL_NAME, CallFormat

MAX_TOOLS = 128
_TOOL_FORM = '{"type": "function", "function": {"name": ..., "parameters": ...}}'
_OBJECT_KEYWORDS = {"type", "properties", "required", "$ref", "allOf", "anyOf", "oneOf"}
_MODES = ("none", "auto", "required")


@dataclass(frozen=True)
class Tool:
    name: str
    definition: str
    """What the model is shown, as JSON."""
    schema: str
    """The schema of its arguments, as JSON."""


@dataclass(frozen=True)
class ToolUse:
    """The calls that one answer may make. With no `tools`, it must make none."""

    tools: tuple[Tool, ...] = ()
    required: bool = False
    parallel: bool = True
    format: CallFormat = HERMES
    """How the model writes them. Its chat template decides that."""

    @staticmethod
    def of(definitions: Sequence[Json], choice: str | Json, parallel: bool) -> "ToolUse | None":
        """Combine a request's three checked fields. None if it has nothing to do with tools."""
        tools = tuple(map(_tool, definitions))
        if isinstance(choice, dict):
            name = choice["function"]["name"]
            named = tuple(tool for tool in tools if tool.name == name)
            if not named:
                raise InputError(f"`tool_choice` names {name!r}, which is not among the `tools`.")
            return ToolUse(named, required=True, parallel=False)
        if choice == "required" and not tools:
            raise InputError("`tool_choice` requires a call, and there are no `tools`.")
        if not tools:
            return None
        if choice == "none":
            return ToolUse()
        return ToolUse(tools, choice == "required", parallel)

    @property
    def openings(self) -> dict[str, str]:
        """Each text that begins a call, and what it stands for."""
        return self.format.openings([tool.name for tool in self.tools])


def checked_tools(value: object, name: str) -> tuple[Json, ...]:
    """Check a list of tools. A preset or a table gives it as JSON text."""
    if isinstance(value, str):
        value = jsonio.loads(value, f"`{name}`")
    if not isinstance(value, list | tuple) or len(value) > MAX_TOOLS:
        raise InputError(f"`{name}` must be a list of at most {MAX_TOOLS} tools.")
    definitions = tuple(map(_checked_tool, value))
    names = [each["function"]["name"] for each in definitions]
    if repeated := [each for each in names if names.count(each) > 1]:
        raise InputError(f"`{name}` has two tools called {repeated[0]!r}.")
    return definitions


def checked_choice(value: object, name: str) -> str | Json:
    """Check a `tool_choice`: one of three words, or a function by its name."""
    if value in _MODES:
        return str(value)
    if function := _function_in(value):
        return {"type": "function", "function": {"name": function["name"]}}
    raise InputError(
        f"`{name}` must be none, auto, required or "
        '{"type": "function", "function": {"name": ...}}.'
    )


def _function_in(value: object) -> Mapping[str, Any] | None:
    """The function that a tool or a choice holds, if it holds one with a name."""
    if not isinstance(value, Mapping) or value.get("type", "function") != "function":
        return None
    function = value.get("function")
    is_named = isinstance(function, Mapping) and isinstance(function.get("name"), str)
    return function if is_named else None


def _checked_tool(value: object) -> Json:
    """Check one tool, and keep what the model is shown. `strict` goes, since every tool is."""
    function = _function_in(value)
    if not function:
        raise InputError(f"each of the `tools` must be a function, as in {_TOOL_FORM}.")
    name = function["name"]
    if not TOOL_NAME.fullmatch(name):
        raise InputError(
            f"`tools` has the name {name!r}. Use up to 128 letters, digits, dashes and underscores."
        )
    description = function.get("description") or ""
    parameters = function.get("parameters") or {"type": "object", "properties": {}}
    is_object = isinstance(parameters, dict) and parameters.get("type", "object") == "object"
    if not isinstance(description, str) or not is_object:
        raise InputError(
            f"in `tools`, {name} needs text as its description, and the schema of an object as "
            "its parameters."
        )
    if parameters.keys() - {"description", "title"} and not parameters.keys() & _OBJECT_KEYWORDS:
        raise InputError(
            f'in `tools`, the parameters of {name} are no schema. Put them under "properties".'
        )
    shown = {"name": name, "description": description, "parameters": parameters}
    definition = {"type": "function", "function": shown}
    try:
        _check_schema(_tool(definition).schema)
    except InputError as error:
        raise InputError(f"in `tools`, for {name}, {error}") from error
    return definition


def _tool(definition: Json) -> Tool:
    function = definition["function"]
    schema = {"type": "object"} | function["parameters"]
    if schema.get("properties") == {}:  # a function with no parameters takes no arguments
        schema.setdefault("additionalProperties", False)
    return Tool(function["name"], jsonio.dumps(definition), jsonio.dumps(schema))


@lru_cache(maxsize=1024)
def _check_schema(text: str) -> None:
    """Refuse a schema that cannot be followed. It is slow, and many cases bring the same one."""
    from dial.text import schemas  # only a request with tools pays for llguidance

    schemas.to_grammar(jsonio.loads(text, "the schema"))
