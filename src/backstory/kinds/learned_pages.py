"""The Markdown files in `learned/`: written by code from the items, and read back for the user's edits."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import msgspec

from backstory.base.files import digest
from backstory.base.secrets import redact
from backstory.base.text import fold, shorten, squeeze
from backstory.kinds.findings import Finding, Record, Verdict, now
from backstory.kinds.kind import space_name
from backstory.kinds.learned_items import Item, Source, item_id

MEMORY, SUMMARY = "MEMORY.md", "memory_summary.md"
SECTIONS = {
    "correction": "Standing instructions",
    "preference": "Preferences",
    "fact": "About the user",
    "project": "Projects",
    "decision": "Decisions",
    "procedure": "What worked",
    "failure": "What failed",
    "imported": "Imported",
    "earlier": "No longer in force",
}
_TITLES = {MEMORY: "# What was learned", SUMMARY: "v1"}
_NOTE = "<!-- Change, add or delete lines as you like. Revision {}. -->"
_REVISION = re.compile(r"<!--.*Revision (\d+)\. -->")
_TAG = re.compile(r"<!-- (learned:[\w-]+)[^<>]*-->")


class Listing(msgspec.Struct):
    """A list of items as we last wrote it."""

    revision: int = 0
    lines: dict[str, tuple[str, int]] = {}
    """By item: a digest of its text, and the revision in which that first appeared."""


@dataclass
class Edits:
    records: list[Record] = field(default_factory=list)
    deleted: set[str] = field(default_factory=set)

    def read(self, text: str, written: Listing) -> None:
        """An editor may save a copy that it opened before our last write, so newer lines count as untouched."""
        if not text.strip():
            return
        revision = int(match[1]) if (match := _REVISION.search(text)) else written.revision
        missing = {id for id, (_, since) in written.lines.items() if since <= revision}
        space, kind, kinds = "", "fact", {title: kind for kind, title in SECTIONS.items() if kind != "earlier"}
        for line in map(squeeze, _REVISION.sub("", text).split("\n")):
            words = redact(squeeze(re.sub(r"^(?:[-*+]|#+)(?: |$)", "", _TAG.sub("", line))))
            if tag := _TAG.search(line):
                before, since = written.lines.get(id := tag[1], ("", revision + 1))
                missing -= {id} if words else set()
                if words and since <= revision and digest(words) != before:
                    self.records.append(Verdict(id, words, now()))
            elif line.startswith("## Space: "):
                space = space_name(line.removeprefix("## Space: "))
            elif line.startswith("#") and words in SECTIONS.values():
                kind = kinds.get(words, "fact")
            elif words and line not in _TITLES.values():
                finding = Finding(text=words, kind=kind, date=now(), learned=now(), space=space)
                missing.discard(item_id(finding.wording, space))
                self.records.append(finding)
        self.deleted |= missing


def listing(name: str, items: Sequence[Item], before: Listing) -> tuple[str, Listing]:
    texts = {item.id: digest(item.text) for item in items}
    revision = before.revision + (texts != {id: text for id, (text, _) in before.lines.items()})
    known = {id: line for id, line in before.lines.items() if texts.get(id) == line[0]}
    groups: dict[str, dict[str, list[str]]] = {}
    for item in items:
        section = groups.setdefault(item.space, {}).setdefault("earlier" if item.superseded_by else item.kind, [])
        section.append(f"- {item.text} <!-- {item.id} {item.day} -->")
    parts = [_TITLES[name], _NOTE.format(revision)]
    for space, sections in sorted(groups.items()):
        parts.append(f"## Space: {space or 'default'}")
        parts += ["\n".join([f"### {SECTIONS[kind]}", *sections[kind]]) for kind in SECTIONS if kind in sections]
    lines = {id: known.get(id, (text, revision)) for id, text in texts.items()}
    return "\n\n".join(parts) + "\n", Listing(revision, lines)


def pages(items: Iterable[Item]) -> Iterator[tuple[str, str]]:
    """The name and text of each chat's summary, and of a skill for each procedure that worked in two chats."""
    by_chat: dict[str, list[tuple[Item, Source]]] = {}
    for item in items:
        chats = {source.chat: source for source in item.sources if source.chat}
        for chat, source in chats.items():
            by_chat.setdefault(chat, []).append((item, source))
        if item.kind == "procedure" and len(chats) > 1 and not item.superseded_by:
            yield skill_name(item), _skill(item, chats)
    for chat, kept in by_chat.items():
        yield summary_name(chat), _summary(chat, kept)


def summary_name(chat: str) -> str:
    return f"rollout_summaries/{_slug(chat)}-{digest(chat, size=3)}.md"


def skill_name(item: Item) -> str:
    first = item.findings[0]
    return f"skills/{_slug(first.steps or first.text)}-{item.id.partition(':')[2]}/SKILL.md"


def _slug(text: str) -> str:
    return "-".join(re.findall(r"[a-z\d]+", fold(text[:200])))[:40].strip("-") or "item"


def _summary(chat: str, kept: Sequence[tuple[Item, Source]]) -> str:
    first, source = kept[0]
    head = f"thread_id: chat:{squeeze(chat)}\nupdated_at: {max(source.date for _, source in kept)}"
    lines = [f"- {item.text}\n  > {squeeze(source.quote)}" for item, source in kept]
    return "\n".join([head, f"\n# {shorten(source.title or first.text, 80)}\n", *lines]) + "\n"


def _skill(item: Item, chats: Mapping[str, Source]) -> str:
    description = json.dumps(shorten(item.text, 300), ensure_ascii=False)
    head = f"---\nname: {skill_name(item).split('/')[1]}\ndescription: {description}\n---\n"
    steps = item.findings[-1].steps
    body = [item.text, *([f"\n## Steps\n\n{steps}"] if steps and not item.confirmed else []), "\n## When it worked\n"]
    return "\n".join([head, *body, *(f"- {source.date[:10]}: `{source.id}`" for source in chats.values())]) + "\n"
