"""What was learned, as it stands now: worked out from the records, the chats that remain and the user's facts."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from datetime import date, datetime

import msgspec

from backstory.base.files import digest, file_key
from backstory.base.text import terms, tokens
from backstory.kinds.claims import Claim, claim
from backstory.kinds.facts import Fact
from backstory.kinds.findings import Finding, Link, Origin, Record, Verdict
from backstory.kinds.forgotten import Forgotten

SUMMARY_TOKENS = 1000
STANDING_KINDS = ("correction", "preference", "imported")
"""These never fade."""
_RANK = {"correction": 0, "preference": 1, "fact": 1, "imported": 2, "project": 2, "decision": 3}
_PLAIN_SLOTS = ("name", "city", "job", "employer", "age")


class Source(msgspec.Struct, frozen=True):
    quote: str
    date: str
    chat: str = ""
    """Empty for a line that the user wrote or imported."""
    message: int = 0
    title: str = ""

    @property
    def id(self) -> str:
        return f"chat:{self.chat}#{self.message}" if self.chat else ""


class Use(msgspec.Struct, frozen=True, array_like=True):
    count: int = 0
    last: date = date.min


class Item(msgspec.Struct, kw_only=True):
    id: str
    text: str
    kind: str
    """`fact`, `preference`, `correction`, `project`, `decision`, `procedure`, `failure` or `imported`."""
    space: str
    sources: list[Source] = []
    """Oldest first."""
    findings: list[Finding] = []
    confirmed: bool = False
    """The user wrote, corrected or confirmed it."""
    superseded_by: str = ""
    """The id of the item or fact that took its place."""
    uses: int = 0
    faded: bool = False

    @property
    def day(self) -> str:
        return self.sources[-1].date[:10]

    @property
    def age(self) -> tuple[datetime, tuple[int, int]]:
        return _age(self.findings[-1])

    @property
    def claim(self) -> Claim:
        return claim(self.text)


def _age(finding: Finding) -> tuple[datetime, tuple[int, int]]:
    return finding.date, finding.order


def item_id(wording: str, space: str = "") -> str:
    return f"learned:{wording}-{digest(space, size=3)}" if space else f"learned:{wording}"


def assemble(
    records: Sequence[Record],
    origin: Callable[[Finding], Origin | None],
    forgotten: Forgotten,
    deleted: Collection[str],
) -> dict[str, Item]:
    """The items that some source still vouches for and that the user has not taken back, oldest first."""
    tombstones = forgotten.all()
    verdicts = {record.id: record for record in records if isinstance(record, Verdict)}
    items: dict[str, Item] = {}
    # A chat that is read again gives the same findings again.
    distinct = {(r.chat, r.said, r.space, r.file, r.wording): r for r in records if isinstance(r, Finding)}
    findings = sorted(distinct.values(), key=_age)
    rejected = {claim(f.text).gist for f in findings if tombstones and digest(item_id(f.wording)) in tombstones}
    for finding in findings:
        if not (place := origin(finding)):
            continue
        id = item_id(finding.wording, place.space)
        tombstone = tombstones.get(digest(item_id(finding.wording))) if tombstones else None
        if id in deleted or (tombstone and (finding.chat or tombstone.time >= finding.learned)):
            continue
        if finding.chat and id not in verdicts and _was_taken_back(finding, place.space, rejected, forgotten):
            continue
        if id not in items:
            items[id] = Item(id=id, text=finding.text, kind=finding.kind, space=place.space)
        item, number = items[id], place.kept.get(finding.said, 0)
        item.findings.append(finding)
        item.sources.append(Source(finding.quote, finding.date.isoformat(), finding.chat, number, finding.title))
        item.confirmed |= not finding.chat and not finding.file
    for id in verdicts.keys() & items.keys():
        items[id].text, items[id].confirmed = verdicts[id].text, True
    return items


def _was_taken_back(finding: Finding, space: str, rejected: Collection[object], forgotten: Forgotten) -> bool:
    tombstones = forgotten.stated_in(finding.text, finding.date.isoformat())
    return claim(finding.text).gist in rejected or any(t.applies_in(space, finding.chat) for t in tombstones)


def settle(items: dict[str, Item], links: Iterable[Link], facts: Sequence[Fact]) -> None:
    """Merge and supersede. A link holds only while both of its items do, so losing one restores the other."""
    for link in links:
        old, new = items.get(link.old), items.get(link.new)
        if not old or not new or old.confirmed:
            continue
        if link.operation == "merge":
            pairs = zip([*old.findings, *new.findings], [*old.sources, *new.sources], strict=True)
            merged = sorted(pairs, key=lambda pair: _age(pair[0]))
            new.findings, new.sources = [pair[0] for pair in merged], [pair[1] for pair in merged]
            del items[old.id]
        elif old.age < new.age:
            old.superseded_by = new.id
    in_force: dict[object, Item] = {}
    for item in sorted(items.values(), key=lambda item: (item.confirmed, item.age), reverse=True):
        subject = item.findings[-1].steps or (item.claim.about, item.claim.subject)
        subject = item.claim.slot or subject if item.kind not in ("procedure", "failure", "imported") else subject
        if (winner := in_force.setdefault((item.space, subject), item)) is not item:
            item.superseded_by = winner.id
    for space in {item.space for item in items.values()}:
        saved = Saved(fact for fact in facts if fact.confined_to in ((None, ""), (file_key(space), "")))
        for item in items.values():
            if item.space == space and not item.superseded_by:
                item.superseded_by = saved.outranking(item)


class Saved:
    """The user's own facts, which always outrank what was learned."""

    def __init__(self, facts: Iterable[Fact]) -> None:
        self._subjects: dict[object, str] = {}
        self._by_term: dict[str, list[Fact]] = {}
        for fact in (fact for fact in facts if not fact.overridden):
            said = claim(fact.text)
            self._subjects[said.subject] = fact.id
            for term in said.topic:
                self._by_term.setdefault(term, []).append(fact)

    def outranking(self, item: Item) -> str:
        """The id of a fact that says the same as the item, or gives another value for it."""
        said = item.claim
        if id := self._subjects.get(said.subject):
            return id
        for fact in (fact for term in said.topic for fact in self._by_term.get(term, ())):
            saved = claim(fact.text)
            # "User editor: Vim" answers "User uses Emacs as their editor".
            answered = saved.slot not in ("", *_PLAIN_SLOTS) and set(terms(fact.label)) - {"user"} <= said.topic
            if said.repeats(saved) or (answered and item.kind in ("fact", "preference") and not said.about):
                return fact.id
        return ""


def weigh(items: Iterable[Item], uses: Mapping[str, Use], unused_days: int) -> None:
    """Saying a thing again is a use of it."""
    today = date.today()
    for item in items:
        use = uses.get(item.id) or Use()
        item.uses = use.count + len(item.sources) - 1
        last = max(use.last, *(finding.learned.date() for finding in item.findings))
        lasting = item.confirmed or item.kind in STANDING_KINDS
        item.faded = not lasting and 0 < unused_days < (today - last).days


def summaries(items: Iterable[Item]) -> dict[str, list[Item]]:
    """For each space, what matters most, as far as the budget goes."""
    chosen: dict[str, list[Item]] = {}
    spent: dict[str, int] = {}
    fresh = sorted((i for i in items if not i.superseded_by and not i.faded), key=lambda i: i.age, reverse=True)
    for item in sorted(fresh, key=lambda item: (not item.confirmed, _RANK.get(item.kind, 4), -item.uses)):
        if (total := spent.get(item.space, 0) + tokens(item.text) + 1) <= SUMMARY_TOKENS:
            spent[item.space] = total
            chosen.setdefault(item.space, []).append(item)
    return chosen
