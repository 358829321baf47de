"""Which chat a request belongs to, and which of that chat's turns its history still holds."""

import os
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from backstory.base.files import digest
from backstory.work.turn.ledger import Ledger, Row
from backstory.work.turn.transcript import Exchange

CONVINCING_CHARACTERS = 200
"""Less shared text than this may be chance, unless it is half of the history."""


@dataclass
class Alignment:
    chat: str
    rows: list[Row] = field(default_factory=list)
    matched: dict[Exchange, Row] = field(default_factory=dict)
    altered: dict[Exchange, Row] = field(default_factory=dict)
    """The client holds other text than we saw: the reply was stopped, or either message was edited."""
    dropped: list[Row] = field(default_factory=list)
    """Turns that the history has left behind: it regenerates or edits from before them."""
    twin: tuple[str, Row] | None = None
    """Another chat's only turn, which this one may be regenerating."""
    claimed: bool = False
    """Until its turn is noted, another request with the same history is taken for another chat's."""


class Fit(NamedTuple):
    """How well a known chat fits a history. Better fits compare higher."""

    matched: int
    from_its_start: bool
    same_setting: bool
    continues: bool
    regenerates: bool
    is_kept: bool
    spared: int
    """Minus the number of turns that it would set aside."""


def slot(previous: Exchange | None, ask_key: str) -> str:
    return digest(previous.key if previous else "", ask_key)


def new_id() -> str:
    return f"{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(3).hex()}"


def align(chat: str, rows: list[Row], history: Sequence[Exchange], newest: Exchange) -> Alignment:
    """Turns that are missing before the history's last one stay: a client may trim a long chat anywhere."""
    by_key: dict[str, list[Row]] = {}
    for row in sorted(rows, key=lambda row: not row.left):
        if not row.open:
            by_key.setdefault(row.key, []).append(row)
    matched = {exchange: by_key[exchange.key].pop() for exchange in reversed(history) if by_key.get(exchange.key)}
    taken = {row.turn for row in matched.values()}
    free = [row for row in rows if not row.left and row.turn not in taken]
    by_ask = {row.ask: row for row in free}
    altered = {e: by_ask.pop(e.ask_key) for e in reversed(history) if e not in matched and e.ask_key in by_ask}
    altered |= _edited_in_place(history, matched | altered, free)
    held = matched | altered
    taken |= {row.turn for row in altered.values()}
    free = [row for row in free if row.turn not in taken]
    order = {row.turn: position for position, row in enumerate(rows)}

    if last := next((held[exchange] for exchange in reversed(history) if exchange in held), None):
        dropped = [row for row in free if order[row.turn] > order[last.turn]]
        if last.left and len(dropped) > 1:
            dropped = []  # Both branches go on, so they are two chats with one start.
        if (first := held.get(history[0])) and first.opener:
            dropped += [row for row in free if order[row.turn] < order[first.turn]]
    else:
        dropped = [row for row in free[-1:] if row.ask == newest.ask_key and not history]
    return Alignment(chat, rows, matched, altered, dropped)


def _edited_in_place(history: Sequence[Exchange], held: dict[Exchange, Row], free: list[Row]) -> dict[Exchange, Row]:
    """A new exchange that stands exactly where a missing one stood, between the same two neighbours."""
    edited = {}
    for previous, exchange, following in zip([None, *history], history, history[1:], strict=False):
        if exchange not in held and following in held:
            for row in free:
                if row.slot == slot(previous, row.ask) and held[following].slot == digest(row.key, following.ask_key):
                    edited[exchange] = row
    return edited


def find(ledger: Ledger, history: Sequence[Exchange], newest: Exchange, setting: str) -> Alignment | None:
    """The known chat that a history continues. A first message continues none, unless its tool loop is under way."""
    for chat in ledger.chats_with("key", newest.key) if newest.begun else []:
        found = align(chat, ledger.rows(chat), history, newest)
        if len(found.matched) == len(history) and [row.key for row in found.dropped] == [newest.key]:
            return found
    if not history:
        return None
    keys = (ledger.chats_with("key", exchange.key) for exchange in reversed(history))
    exact = next(keys)
    chats = exact or [*next(filter(None, keys), []), *ledger.chats_with("ask", history[-1].ask_key)]
    best, best_fit = None, None
    for chat in dict.fromkeys(chats):
        found = align(chat, ledger.rows(chat), history, newest)
        fit = _fit(found, history, newest, setting, chat in ledger.under_way)
        if fit and (not best_fit or fit > best_fit):
            best, best_fit = found, fit
            if len(found.matched) == len(history) and fit.from_its_start and fit.same_setting and fit.continues:
                break
    return best


def _fit(found: Alignment, history: Sequence[Exchange], newest: Exchange, setting: str, busy: bool) -> Fit | None:
    # The same words with another reply are weak evidence: too weak to set any turn aside.
    held = found.matched | ({} if found.dropped else found.altered)
    shared = sum(len(exchange.ask) + len(exchange.reply) for exchange in held)
    whole = sum(len(exchange.ask) + len(exchange.reply) for exchange in history)
    if not held or shared < min(CONVINCING_CHARACTERS, whole / 2):
        return None
    last = next(held[exchange] for exchange in reversed(history) if exchange in held)
    from_its_start = history[0] in held and held[history[0]] is found.rows[0]
    if not found.matched and not (from_its_start and len(held) == len(history)):
        return None
    # A regenerated reply leaves its first attempt behind it in the same place.
    continues = all(row.slot == last.slot for row in found.rows[found.rows.index(last) :]) and not busy
    regenerates = any(row.ask == newest.ask_key for row in found.dropped)
    same_setting, spared = last.setting == setting, -len(found.dropped)
    return Fit(len(found.matched), from_its_start, same_setting, continues, regenerates, not last.left, spared)
