"""Cuts Markdown into sections, each with the headings that it stands under."""

import re
from collections.abc import Iterator
from typing import NamedTuple

_HEADING = re.compile(r" {0,3}(#{1,6})[ \t]+(\S.*)")
_UNDERLINE = re.compile(r"(?:={3,}|-{3,})[ \t]*")
_FENCE = re.compile(r"[ \t]*(`{3,}(?!.*`)|~{3,})")
_LINK = re.compile(r"!?\[([^\[\]\n]*)\]\([^()\s]*\)")
_NOISE = re.compile(
    r"[-=_*~`]{4,}|\x1b\[[\d;]*m|\x00"  # Rules, and what pasted terminal output leaves.
    r"|^\[[^^\]\n][^\]\n]*\]: +(?:https?:|[./#])\S*$"  # The targets of reference links.
    r"|</?(?:a|img|p|br|sub|sup|table|tbody|t[rdh])(?: [^<>\n]*)?/?>",  # HTML that is only layout.
    re.MULTILINE,
)


class Section(NamedTuple):
    line: int
    above: tuple[str, ...]
    """The headings that it stands under, its own last."""
    text: str


def sections(body: str, first_line: int = 1) -> Iterator[Section]:
    """A heading with no text of its own goes with the section after it."""
    lines = body.split("\n")
    start = after_heading = 0
    above: dict[int, str] = {}
    for number, height, level, heading in [*_headings(lines), (len(lines), 0, 0, "")]:
        has_text = any(map(str.strip, lines[after_heading:number]))
        if (has_text or not height) and (text := _prose("\n".join(lines[start:number]))):
            yield Section(first_line + start, tuple(above.values()), text)
            start = number
        above = {outer: title for outer, title in above.items() if outer < level} | {level: _prose(heading)}
        after_heading = number + height


def _headings(lines: list[str]) -> Iterator[tuple[int, int, int, str]]:
    """Where each starts, how many lines it takes, its level and its words."""
    fence = ""
    for number, line in enumerate(lines):
        if marks := _FENCE.match(line):
            if not fence:
                fence = marks[1]
            elif marks[1].startswith(fence):
                fence = ""
        elif fence:
            continue
        elif heading := _HEADING.match(line):
            yield number, 1, len(heading[1]), heading[2]
        elif number and _UNDERLINE.fullmatch(line) and lines[number - 1][:1].isalnum():
            yield number - 1, 2, 1 if line[0] == "=" else 2, lines[number - 1]


def _prose(text: str) -> str:
    """As a reader sees it. Link targets and layout say nothing of the meaning, and are slow to embed."""
    return _NOISE.sub("", _LINK.sub(r"\1", _LINK.sub(r"\1", text))).strip()  # Twice, for an image in a link.
