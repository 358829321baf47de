"""The YAML header of a Markdown file, taken a field at a time.

One broken field does not hide the others, and a field that we do not set is written back as its author left it.
"""

import contextlib
import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from textwrap import dedent, indent
from typing import Any

import yaml

from backstory.base.text import squeeze

LONGEST_FIELD = 8000
"""Characters. A longer field is taken as plain text, because the YAML parser recurses without a limit."""
_HEADER = re.compile(r"\s*---[ \t]*\n(.*?)^(?:---|\.\.\.)[ \t]*(?:\n|\Z)", re.DOTALL | re.MULTILINE)
_KEY = re.compile(r"""^["']?([^\s#:"'-][^\n:"']*)["']?:""", re.MULTILINE)
# YAML forbids or folds these characters, and readers of skills end the header at the first `---`, wherever it is.
_UNSAFE = re.compile("[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]|(?<=-)-(?=-)")
_DATE_FORMS = ("%Y %m %d", "%d %B %Y", "%d %b %Y", "%B %d %Y", "%b %d %Y", "%Y %b %d", "%d %m %Y", "%m %d %Y")
_Loader = yaml.CBaseLoader if yaml.__with_libyaml__ else yaml.BaseLoader  # `no` and `1.10` stay text.

Value = str | Sequence[str]


@dataclass
class Fields:
    blocks: dict[str, str] = field(default_factory=dict)
    """Each field's lines, by its name in lower case. Under "" is what comes before the first."""

    @classmethod
    def parse(cls, text: str) -> "Fields":
        keys = list(_KEY.finditer(text))
        starts = [*(key.start() for key in keys), len(text)]
        pieces = {"": [text[: starts[0]]]} if starts[0] else {}
        for key, end in zip(keys, starts[1:], strict=True):
            pieces.setdefault(key[1].strip().lower(), []).append(text[key.start() : end])
        return cls({name: "".join(repeats) for name, repeats in pieces.items()})

    def __str__(self) -> str:
        return "".join(self.blocks.values())

    def _value(self, name: str) -> Any:
        block = self.blocks.get(name, "")
        if 0 < len(block) <= LONGEST_FIELD:
            with contextlib.suppress(yaml.YAMLError, RecursionError, ValueError):
                if isinstance(parsed := yaml.load(block, _Loader), dict) and len(parsed) == 1:
                    return parsed.popitem()[1]
        return None

    def _as_typed(self, name: str) -> str:
        return self.blocks.get(name, "")[:LONGEST_FIELD].partition(":")[2].strip()

    def text(self, name: str) -> str:
        if isinstance(value := self._value(name), str):
            return value.strip()
        return re.sub(r"""^(["'])(.*)\1$""", r"\2", squeeze(self._as_typed(name)))

    def names(self, name: str) -> list[str]:
        value = self._value(name)
        if isinstance(value, list):
            return split_tags([item for item in value if isinstance(item, str)])
        return split_tags(value if value and isinstance(value, str) else self._as_typed(name))

    def date(self, name: str) -> str:
        """ISO 8601, or empty. 04/05/2021 could be either of two days, so it gives none."""
        if not (text := self.text(name)):
            return ""
        with contextlib.suppress(ValueError):
            return datetime.fromisoformat(text).date().isoformat()
        parts = re.findall(r"\d+|[^\W\d]{3,}", re.sub(r"(?i)^(?:mon|tue|wed|thu|fri|sat|sun)\w*", "", text))
        day_first = re.match(r"\d\d?\.", text)
        days = set()
        for form in _DATE_FORMS[: -1 if day_first else None]:
            with contextlib.suppress(ValueError):
                days.add(datetime.strptime(" ".join(parts[:3]), form).date().isoformat())
        return days.pop() if len(days) == 1 else ""

    def inner(self, name: str) -> "Fields":
        """The fields of a nested mapping."""
        first, _, rest = self.blocks.get(name, "").partition("\n")
        if "{" in first and isinstance(value := self._value(name), dict):
            return Fields().having({key: item for key, item in value.items() if isinstance(item, str)})
        return Fields.parse(dedent(rest))

    def having(self, values: Mapping[str, "Value | Fields"]) -> "Fields":
        return Fields(self.blocks | {name: _block(name, value) for name, value in values.items()})

    def without(self, *names: str) -> "Fields":
        return Fields({name: block for name, block in self.blocks.items() if name not in names})


def _block(name: str, value: Value | Fields) -> str:
    if isinstance(value, Fields):
        return f"{name}:\n{indent(str(value), '  ')}"
    quoted = json.dumps(value, ensure_ascii=False)
    return f"{name}: " + _UNSAFE.sub(lambda match: f"\\u{ord(match[0]):04x}", quoted) + "\n"


def split_tags(tags: Value) -> list[str]:
    """From a list, or from `a, b`, `#a #b` or `["a", "b"]` as one string."""
    if isinstance(tags, str):
        tags = [tag.strip(" \t\"'") for tag in re.split(r"[,;\n]|\s#", tags.strip().strip("[]"))]
    return list(dict.fromkeys(filter(None, (squeeze(tag).removeprefix("- ").lstrip("#") for tag in tags))))


def split(text: str) -> tuple[Fields, str]:
    """The header and all that follows it. Prose between two rules is no header."""
    match = _HEADER.match(text)
    if match and (_KEY.search(match[1]) or not match[1].strip()):
        return Fields.parse(match[1]), text[match.end() :]
    return Fields(), text


def join(fields: Fields, body: str) -> str:
    return f"---\n{fields}---\n{body}"
