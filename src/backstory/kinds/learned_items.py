"""What was learned, as it stands now."""

import msgspec


class Source(msgspec.Struct, frozen=True):
    quote: str
    date: str
    chat: str = ""
    """Empty for a line that the user wrote or imported."""
    message: int = 0


class Item(msgspec.Struct, kw_only=True):
    id: str
    text: str
    kind: str
    """`fact`, `preference`, `correction`, `project`, `decision`, `procedure` or `failure`."""
    space: str
    sources: list[Source]
    """Oldest first."""
    confirmed: bool = False
    """The user wrote, corrected or confirmed it."""
    superseded_by: str = ""
    """The id of the item or fact that took its place."""
    uses: int = 0
    faded: bool = False
