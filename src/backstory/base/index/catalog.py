"""The index in memory: an array for each number, with a passage's id as its position."""

import math
from collections.abc import Iterable
from typing import Any

import numkong
import numpy as np
from numpy.typing import NDArray

from backstory.base.embedder import Floats
from backstory.base.entry import NOTHING, Held
from backstory.base.files import file_key
from backstory.base.index.database import Database
from backstory.base.index.passages import ROW, TRAITS, label, private_label
from backstory.base.index.vectors import quantize
from backstory.base.sqlite import listed

Ids = NDArray[np.int32]
Mask = NDArray[np.bool_]
CACHED_TERMS = 4096
FEW_PASSAGES = 200
PREFIX = 5
"""Words that start with so many of the same letters are likely forms of one word, in any language."""
_DERIVED = {"alive": "?", "after": "i4", "scale": "f4", "prior": "f4"}
"""`scale` is the inverse length of the vector, or 0 while there is none. `prior` favours the user's own words."""
_HELD = " UNION ALL ".join(
    f"SELECT p.id FROM json_each(?) CROSS JOIN entries e ON {name} = value CROSS JOIN passages p ON entry = e.id"
    for name in ("item", "said", "turn")
)
_HOLDERS = "SELECT rowid AS id FROM postings WHERE postings MATCH ?"


class Catalog:
    """Position 0 is no passage, so that a missing neighbour needs no special case. Use under the database's lock."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._columns: dict[str, NDArray[Any]] = {name: np.zeros(1, ROW[name]) for name in ROW.names or ()}
        self._columns |= {name: np.zeros(1, kind) for name, kind in _DERIVED.items()}
        self._vectors = np.zeros((1, 0), np.int8)
        self._postings: dict[str, Ids] = {}
        self._version: object = None
        self._embedder: object = None
        self._last_vector = self._last_removal = 0
        self.size = 1
        self.floor = 0.0
        self._sum, self._summed = np.zeros(0, np.float32), 0
        self.speakers: list[str] = []

    def __getitem__(self, column: str) -> NDArray[Any]:
        return self._columns[column][: self.size]

    def refresh(self) -> None:
        """Take in what any process has written since the last time."""
        database = self._database
        if (version := database.version()) == self._version:
            return
        with database.transaction(write=False):
            self._make_room((database.value("SELECT max(id) FROM passages") or 0) + 1)
            known = self.size
            self._load_rows()
            self._extend_postings(known)
            self._load_vectors()
            self.speakers = [name for (name,) in database.query("SELECT name FROM speakers")]
        self._version = version

    def _make_room(self, size: int) -> None:
        if size > len(self._vectors):
            capacity = size + size // 4 + 256
            self._columns = {name: _grown(column, capacity) for name, column in self._columns.items()}
            self._vectors = _grown(self._vectors, capacity)

    def _load_rows(self) -> None:
        columns = self._columns
        for batch in self._database.batches("SELECT id, passage FROM removed WHERE id > ?", self._last_removal):
            ids = np.array([passage for _, passage in batch if passage < self.size], np.int32)
            columns["alive"][ids] = False
            columns["after"][columns["before"][ids]] = 0
            self._last_removal = batch[-1][0]
        for batch in self._database.batches("SELECT id, row FROM passages WHERE id >= ?", self.size):
            ids, rows = np.array([id for id, _ in batch]), np.frombuffer(b"".join(row for _, row in batch), ROW)
            for name in ROW.names or ():
                columns[name][ids] = rows[name]
            columns["alive"][ids] = True
            assistant, first_person = (
                rows["traits"][:, TRAITS.index(name)] > 0 for name in ("assistant", "first_person")
            )
            columns["prior"][ids] = 0.15 * first_person - assistant * (0.6 + 0.3 * (rows["part"] > 0))
            columns["after"][rows["before"]] = ids
            self.size = batch[-1][0] + 1
        columns["after"][0] = 0

    def _load_vectors(self) -> None:
        database = self._database
        dimensions, self.floor = database.meta("dimensions") or 0, database.meta("floor") or 0.0
        if (embedder := (database.meta("embedder"), dimensions)) != self._embedder:
            self._embedder, self._vectors = embedder, np.zeros((len(self._vectors), dimensions), np.int8)
            self._columns["scale"][:] = 0
            self._sum, self._summed = np.zeros(dimensions, np.float32), 0
        for batch in database.batches("SELECT id, passage, vector FROM vectors WHERE id > ?", self._last_vector):
            ids = [passage for _, passage, _ in batch]
            vectors = np.frombuffer(b"".join(vector for *_, vector in batch), np.int8).reshape(len(ids), dimensions)
            self._vectors[ids] = vectors
            self._columns["scale"][ids] = 1 / np.sqrt(np.einsum("ij,ij->i", vectors, vectors, dtype=np.int32).clip(1))
            self._sum += np.einsum("i,ij->j", self._columns["scale"][ids], vectors)
            self._summed += len(ids)
            self._last_vector = batch[-1][0]

    def visible(self, kinds: Iterable[str], space: str | None, chat: str | None, held: Held = NOTHING) -> Mask:
        """Without a space, everything shows."""
        mask: Mask = np.zeros(self.size, np.bool_)
        for kind in kinds:
            mask |= self["kind"] == label(kind)
        mask &= self["alive"]
        if space is not None:
            mask &= (self["space"] == 0) | (self["space"] == private_label(file_key(space)))
            mask &= (self["owner"] == 0) | (self["owner"] == private_label(chat and file_key(chat)))
        if held != NOTHING:
            mask[self._ids(_HELD, listed(held.items), listed(held.marks), listed(held.turns))] = False
        return mask

    def postings(self, term: str, prefix: bool = False) -> Ids:
        """The passages that hold a term, or with `prefix` one that starts like it; removed ones among them."""
        key = f"{term[:PREFIX]}*" if prefix else term
        if (ids := self._postings.pop(key, None)) is None:
            ids = self._ids(_HOLDERS, f'"{key[:-1]}"*' if prefix else f'"{term}"')
        if len(self._postings) >= CACHED_TERMS:
            del self._postings[next(iter(self._postings))]
        self._postings[key] = ids
        return ids

    def _extend_postings(self, start: int) -> None:
        """A few new passages are added to the lists now, so that no search has to ask for them."""
        if self.size - start > FEW_PASSAGES:
            self._postings.clear()
        sql = "SELECT id, terms FROM passages WHERE id >= ?"
        for id, terms in self._database.query(sql, start) if self._postings else ():
            keys = {key for term in terms.split() for key in (term, f"{term[:PREFIX]}*")}
            for key in keys & self._postings.keys():
                self._postings[key] = np.append(self._postings[key], np.int32(id))

    def _ids(self, select: str, *parameters: Any) -> Ids:
        """One string of numbers crosses from SQLite far faster than a row for each."""
        joined = self._database.value(f"SELECT group_concat(id) FROM ({select})", *parameters)
        ids = np.fromstring(joined or "", np.int32, sep=",")
        return ids[ids < self.size]

    @property
    def centre(self) -> Floats:
        """The mean of the vectors."""
        return self._sum / np.float32(max(1, self._summed))

    def cosines(self, query: Floats, centre: Floats | None = None) -> Floats:
        """Of every passage, on a scale where unrelated text has 0 whatever the model: seen from `centre`, if given."""
        if len(query) != self._vectors.shape[1]:
            return np.zeros(self.size, np.float32)
        probe, scale = quantize(query[None]), self["scale"]
        cosines: Floats = np.asarray(
            numkong.cdist(probe, self._vectors[: self.size], metric="dot", out_dtype="float32")
        )[0]
        if centre is None:
            zero, one = self.floor, 1 - self.floor
        else:
            zero, one = float(query @ centre), math.sqrt(1 - min(0.99, float(centre @ centre)))
        cosines *= scale / np.float32(np.linalg.norm(probe.astype(np.float32)) * one)
        cosines -= np.float32(zero / one) * (scale > 0)
        return cosines

    def vectors(self, ids: NDArray[Any]) -> Floats:
        unit = self._vectors.take(ids, axis=0).astype(np.float32)
        unit *= self._columns["scale"].take(ids)[..., None]
        return unit


def _grown(array: NDArray[Any], capacity: int) -> NDArray[Any]:
    grown = np.zeros((capacity, *array.shape[1:]), array.dtype)
    grown[: len(array)] = array
    return grown
