"""Which chats have been read, and who is reading one now."""

import msgspec


class Failure(msgspec.Struct, frozen=True):
    job: str
    """`chat:<id>`, or `merge`."""
    error: str
    attempts: int
    given_up: bool
