"""Long-term memory for chats with local language models."""

from importlib import import_module
from typing import TYPE_CHECKING

from backstory.base.errors import BackstoryError, NotFound

if TYPE_CHECKING:
    from backstory.kinds.kind import Place
    from backstory.memory import Memory

__all__ = ["BackstoryError", "Memory", "NotFound", "Place"]
_ON_FIRST_USE = {"Memory": "backstory.memory", "Place": "backstory.kinds.kind"}
"""So that `backstory --help` does not wait for them."""


def __getattr__(name: str) -> object:
    if name not in _ON_FIRST_USE:
        raise AttributeError(name)
    return getattr(import_module(_ON_FIRST_USE[name]), name)
