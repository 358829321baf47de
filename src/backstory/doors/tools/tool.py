"""Makes a tool of a function: its docstring is the description, and its parameters are the schema."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

import msgspec

from backstory.base.errors import BackstoryError
from backstory.base.text import squeeze, well_formed
from backstory.kinds.frontmatter import split_tags
from backstory.work.view import View

NICKNAMES = {"filename": ("id", "path", "file"), "body": ("content", "text"), "content": ("fact", "text")}
"""What small models call a parameter when they do not follow the schema."""


class Tool:
    def __init__(self, function: Callable[..., str], read_only: bool = False, destructive: bool = True) -> None:
        self.name, self.description = function.__name__, squeeze(function.__doc__ or "")
        self.read_only, self.destructive = read_only, destructive and not read_only
        self._function = function
        _, *self._parameters = inspect.signature(function).parameters.values()

    @property
    def schema(self) -> dict[str, Any]:
        """Flat and without limits: hosts do not follow `$ref`, and lengths swell the grammars that they compile."""
        properties = {parameter.name: _schema(parameter.annotation) for parameter in self._parameters}
        required = [parameter.name for parameter in self._parameters if parameter.default is parameter.empty]
        return {"type": "object", "properties": properties} | ({"required": required} if required else {})

    def __call__(self, view: View, arguments: Mapping[str, Any]) -> str:
        given = {_plain(name): value for name, value in arguments.items() if value is not None}
        values = {}
        for parameter in self._parameters:
            name, required = parameter.name, parameter.default is parameter.empty
            value = next((given[key] for key in (_plain(name), *NICKNAMES.get(name, ())) if key in given), None)
            if value is None and required:
                raise BackstoryError(f"{name} is missing. Call {self.name} with: {self._usage}.")
            if required or value not in (None, ""):
                values[name] = _converted(value, parameter)
        return self._function(view, **values)

    @property
    def _usage(self) -> str:
        return ", ".join(p.name if p.default is p.empty else f"{p.name} (optional)" for p in self._parameters)


def _plain(name: str) -> str:
    return name.replace("_", "").lower()


def _schema(annotation: Any) -> dict[str, Any]:
    """Optional parameters are left out rather than null, so that each has one plain type."""
    schema = msgspec.json.schema(annotation)
    return {"type": "string"} | next((part for part in schema.get("anyOf", ()) if part.get("type") != "null"), schema)


def _converted(value: Any, parameter: inspect.Parameter) -> Any:
    schema = _schema(parameter.annotation)
    if schema["type"] == "array":
        value = split_tags([str(item) for item in value] if isinstance(value, list) else str(value))
    elif "enum" in schema:
        value = str(value).strip().lower().removesuffix("s")
    elif schema["type"] == "string" and isinstance(value, str | int | float):
        value = well_formed(str(value))
    try:
        return msgspec.convert(value, parameter.annotation, strict=False)
    except msgspec.ValidationError as error:
        wanted = f"one of: {', '.join(schema['enum'])}" if "enum" in schema else f"of the type {schema['type']}"
        raise BackstoryError(f"{parameter.name} must be {wanted}.") from error
