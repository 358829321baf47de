"""Recognises requests that a client makes for itself: titles, tags, autocomplete and the like."""

import re

from backstory.work.turn.transcript import Transcript, text_of

_OPENINGS = re.compile(
    r"""\W*(?: Your\ task\ is\ to\ reflect\ the\ speaker            # Open WebUI: emoji
    | You\ have\ been\ provided\ with\ a\ set\ of\ responses        # merging answers
    | (?:Ignore\ (?:all\ )?previous\ instructions|Pause\ your\ roleplay)\W+[^.]{0,40}(?:summar|classify|emotion)
    | Write\ your\ next\ reply\ from\ the\ point\ of\ view\ of      # SillyTavern: impersonate
    | (?<=\[)Continue\ (?:your\ last|the\ following)\ message )""",
    re.VERBOSE | re.IGNORECASE,
)
_TASK = re.compile(r"title|tags|follow-up|quer(?:y|ies)|autocomplet|image|chat history", re.IGNORECASE)
_SHORT_TITLE = re.compile(r"2-5 word title|5-word-or-less", re.IGNORECASE)
_TITLE_OF_CHAT = re.compile(
    r"\b(?:generate|create|write|provide|give|come up with)\b[^\n]{0,80}\btitle\b[^\n]{0,120}"
    r"\b(?:this|the|following|above|our) (?:conversation|chat|session|thread)\b",
    re.IGNORECASE,
)
_TITLE_IN_TEN_WORDS = re.compile(
    r"\btitle\b.{0,200}\b(?:ten|10)[- ]words?\b|\b(?:ten|10)[- ]words?\b.{0,200}\btitle\b", re.IGNORECASE | re.DOTALL
)


def is_side_request(transcript: Transcript, streamed: bool) -> bool:
    newest = transcript.exchanges[-1]
    ask, system, alone = newest.ask, transcript.system, len(transcript.exchanges) == 1
    if _OPENINGS.match(ask) or (
        newest.messages[-1]["role"] == "system" and _OPENINGS.match(text_of(newest.messages[-1]))
    ):
        return True
    if ask.startswith("### Task:"):
        return "<chat_history>" in ask or (alone and not streamed and bool(_TASK.search(ask[:400])))
    if system.startswith("Available Tools:"):
        return True
    if _SHORT_TITLE.search(ask[:600]) or _SHORT_TITLE.search(ask[-600:]):
        return not alone or not streamed or "conversation" in ask.lower()
    if alone and _TITLE_OF_CHAT.search(system[:300]):
        return True
    return (
        alone
        and not streamed
        and bool(_TITLE_OF_CHAT.search(ask[:400]) or (_TITLE_IN_TEN_WORDS.search(ask[:600]) and "\n" in ask))
    )
