"""Finds "remember that I ..." in the middle of an ordinary message."""

import re
from collections.abc import Iterable, Iterator

from backstory.base.secrets import REDACTED
from backstory.work.learning.statements import Sentence

_REQUEST = re.compile(
    r"(?:^\W*|[,;:–—] ?|\b(?=please ))(?:(?:oh|and|also|ok|okay|btw|by the way|so|just|please|pls|hey|always),? )*"
    r"(?P<polite>(?:can|could|would|will) you (?:please )?|i(?: want|'d like| need) you to )?"
    r"(?:remember|don'?t forget|do not forget|keep in mind|bear in mind|make a note)"
    r"(?P<where>,? (?:for|in) (?:this (?:chat|conversation)|all (?:our |future )?chats|(?:the )?future|next time"
    r"|later),?)?(?: that |,? (?=(?:i|my|we|our)\b))(?P<fact>.+)",
    re.IGNORECASE,
)
_NEXT_THOUGHT = re.compile(
    r"(?:[,;]| [-–—]+| and| so),? (?:(?:so|and|then) )?(?=(?:what|which|how|(?:can|could|would) you|should|please"
    r"|give|tell|suggest|help|recommend|write|make|thanks|ok)\b)|, so | when(?:ever)? you\b",
    re.IGNORECASE,
)
_ONLY_HERE = re.compile(r",? (?:just |only )?(?:for|in) this (?:chat|conversation)(?: only)?", re.IGNORECASE)
_FOR_NOW = re.compile(r"\b(?:today|tonight|right now|for now)\b", re.IGNORECASE)


def may_request(said: str) -> bool:
    return bool(re.search(r"(?i)remember|forget|in mind|make a note", said))


def requests(own: Iterable[Sentence]) -> Iterator[tuple[Sentence, str, str | None]]:
    """Each such sentence, the fact in it, and its scope if the sentence tells."""
    for sentence in own:
        if not (match := _REQUEST.search(sentence.text)) or REDACTED in sentence.text:
            continue
        fact, *rest = _NEXT_THOUGHT.split(match["fact"], maxsplit=1)
        asks_if_we_do = fact.endswith("?") and not rest and not match["polite"]
        if not asks_if_we_do and len(fact.split()) > 1:
            here = _ONLY_HERE.search(f" {sentence.text}") or _FOR_NOW.search(fact)
            scope = "chat" if here else "global" if match["where"] else None
            yield sentence, _ONLY_HERE.sub("", fact).rstrip(".!?, "), scope
