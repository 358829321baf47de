"""The tools that models are offered, whichever door they come through."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from backstory.base.errors import BackstoryError, NotFound, explain
from backstory.base.home import log
from backstory.base.text import well_formed
from backstory.doors.tools import reading, writing
from backstory.doors.tools.tool import Tool
from backstory.work.store import Store
from backstory.work.view import View

TOOLS = (
    Tool(reading.recall, read_only=True),
    Tool(reading.read, read_only=True),
    Tool(writing.memorize),
    Tool(writing.rewrite),
    Tool(writing.forget),
    Tool(writing.remember, destructive=False),
    Tool(reading.browse, read_only=True),
)


class Answer(NamedTuple):
    text: str
    error: bool = False


def offered(store: Store) -> list[Tool]:
    disabled = {name.lower() for name in store.settings.disabled_tools}
    return [tool for tool in TOOLS if tool.name not in disabled]


def call(view: View, name: str, arguments: Mapping[str, Any]) -> Answer:
    """A failure is an answer too, so that the model can put it right."""
    tools = {tool.name: tool for tool in offered(view.store)}
    try:
        if name not in tools:
            raise NotFound(f"There is no tool “{name}”, or it is switched off. The tools are: {', '.join(tools)}.")
        return Answer(tools[name](view, arguments))
    except Exception as error:
        if not isinstance(error, BackstoryError | OSError):
            log.exception("The tool %s failed", name)
        return Answer(well_formed(explain(error)), error=True)
