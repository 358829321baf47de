"""Turns stored text into HTML in which nothing runs and nothing is fetched."""

import re
from collections.abc import Sequence
from datetime import date, datetime
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markdown_it import MarkdownIt
from markdown_it.rules_core import StateCore
from markdown_it.token import Token
from markupsafe import Markup, escape

from backstory.base.text import counted, shorten
from backstory.kinds.archive import speaker
from backstory.work.browsing.finding import matches

LONGEST_RENDERED = 200_000
"""Characters. Longer text is shown as it was written, which takes no time."""


class _Markdown(MarkdownIt):
    def validateLink(self, url: str) -> bool:
        return bool(re.match(r"https?://|mailto:", url, re.IGNORECASE))


def _fit_into_page(state: StateCore) -> None:
    levels = sorted({token.tag for token in state.tokens if token.type == "heading_open"})
    for token in state.tokens:
        if token.tag in levels:
            token.tag = f"h{min(6, levels.index(token.tag) + 2)}"
        if style := token.attrs.pop("style", None):  # The policy forbids inline styles.
            token.attrs["class"] = str(style).replace("text-align:", "align-")
        for child in token.children or ():
            if child.type == "link_open":
                child.attrs |= {"rel": "noreferrer noopener", "target": "_blank"}


def _image_as_text(renderer: object, tokens: Sequence[Token], position: int, *_: object) -> str:
    image = tokens[position]
    return str(escape(f"[Image: {' '.join(filter(None, [image.content, str(image.attrs['src'])]))}]"))


_markdown = _Markdown("js-default", {"html": False})
_markdown.add_render_rule("image", _image_as_text)
_markdown.core.ruler.push("fit_into_page", _fit_into_page)


def markdown(text: str) -> Markup:
    return Markup("<pre>{}</pre>").format(text) if len(text) > LONGEST_RENDERED else Markup(_markdown.render(text))


def without_title(text: str, title: str) -> str:
    """Many notes open with their title, which the page has shown already."""
    first, _, rest = text.lstrip().partition("\n")
    return rest if first.strip().casefold() == f"# {title}".casefold() else text


def highlighted(text: str, query: str) -> Markup:
    pieces = matches(text, query)
    return Markup().join(Markup("<mark>{}</mark>").format(piece) if hit else escape(piece) for piece, hit in pieces)


def _moment(value: str | datetime) -> datetime | None:
    try:
        moment = value if isinstance(value, datetime) else datetime.fromisoformat(value)
        return moment.astimezone() if moment.tzinfo else moment
    except (ValueError, OverflowError, OSError):
        return None


def day(value: str | datetime) -> str:
    if not (moment := _moment(value)):
        return str(value)
    return {0: "Today", 1: "Yesterday"}.get((date.today() - moment.date()).days, f"{moment.day} {moment:%b %Y}")


def clock(value: str | datetime) -> str:
    return f"{moment:%H:%M}" if (moment := _moment(value)) else ""


_templates = Environment(
    loader=PackageLoader(__package__), autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
)
_templates.filters |= {f.__name__: f for f in (markdown, without_title, highlighted, day, clock, counted, shorten)}
_templates.filters |= {"speaker": speaker, "number": "{:,}".format}


def render(template: str, **values: Any) -> str:
    return _templates.get_template(f"{template}.html").render(values)
