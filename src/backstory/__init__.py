"""Long-term memory for chats with local language models."""

from backstory.base.errors import BackstoryError, NotFound
from backstory.kinds.kind import Place
from backstory.memory import Memory

__all__ = ["BackstoryError", "Memory", "NotFound", "Place"]
