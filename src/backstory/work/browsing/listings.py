"""The lists of what a store holds."""

from collections.abc import Iterable
from typing import NamedTuple
from urllib.parse import unquote

from backstory.base.files import file_key
from backstory.kinds.facts import Fact
from backstory.kinds.learned_items import Item
from backstory.kinds.seed_table import Row
from backstory.work.browsing.paging import SIZE, Page, page_of
from backstory.work.library import Index
from backstory.work.store import Store

_SCOPES = ("global", "space", "chat")


class ListedChat(NamedTuple):
    id: str
    title: str
    date: str
    """Of its last message."""
    messages: int
    space: str


class ListedFact(NamedTuple):
    fact: Fact
    owner: str
    """The space's name or the chat's id."""
    chat_title: str
    """Empty unless its chat is in the archive."""
    overrides: Fact | None
    """The global fact that gives way to it in its chat or space."""
    exceptions: int
    """The number of chats and spaces in which it gives way."""


class ListedItem(NamedTuple):
    item: Item
    successor: str
    """The text of what took its place."""


def counts(store: Store) -> dict[str, int]:
    return store.library.run(lambda index: index.database.counts())


def profiles(store: Store) -> list[str]:
    keys = sorted(path.name for path in (store.home.root / "profiles").glob("*") if path.is_dir())
    return [unquote(key) for key in keys if file_key(unquote(key).strip().casefold()) == key != "default"]


def chats(store: Store, number: int) -> Page[ListedChat]:
    """The latest first. No chat's file is opened."""

    def read(index: Index) -> Page[ListedChat]:
        page = page_of(range(total := index.database.counts().get("chat", 0)), number)
        entries = (last for _, last in index.database.items("chat", None, page.start, SIZE))
        listed = [ListedChat(e.item, e.title, e.date, e.line, unquote(e.space or "")) for e in entries]
        return Page(listed, page.number, page.more, total)

    return store.library.run(read)


def chat_titles(store: Store, ids: Iterable[str]) -> dict[str, str]:
    """By `chat:<id>`, for those that are in the archive."""
    wanted = set(ids)
    return store.library.run(
        lambda index: {id: entry.title for id in wanted for entry in index.database.entries("item", [id], limit=1)}
    )


def facts(store: Store, scope: str, number: int, holding: str = "") -> Page[ListedFact]:
    """By place and then by label, so that a fact stays where it is when its value is edited."""
    every = sorted(store.facts.all(), key=lambda f: (_SCOPES.index(f.scope), f.owner, f.key, f.overridden))
    general = {fact.key: fact for fact in every if fact.scope == "global" and not fact.overridden}
    overrides = {f.id: general[f.key] for f in every if f.scope != "global" and not f.overridden and f.key in general}
    chosen = [fact for fact in every if scope in ("", fact.scope)]
    page = page_of(chosen, number, next((i for i, fact in enumerate(chosen) if fact.id == holding), None))
    titles = chat_titles(store, (f"chat:{unquote(fact.owner)}" for fact in page.items if fact.scope == "chat"))
    listed = [
        ListedFact(
            fact,
            unquote(fact.owner),
            titles.get(f"chat:{unquote(fact.owner)}", ""),
            overrides.get(fact.id),
            sum(other is fact for other in overrides.values()),
        )
        for fact in page.items
    ]
    return Page(listed, page.number, page.more, page.total)


def categories(store: Store) -> dict[str, list[str]]:
    """The saved files of each category that has any."""
    return {category: names for category in store.seeds.categories() if (names := store.seeds.all(category))}


def saved(store: Store, category: str, number: int) -> Page[Row]:
    page = page_of(store.seeds.all(category or None), number)
    rows, total = store.seeds.table(category and f"{category}/*", page.start, SIZE)
    return Page(rows, page.number, page.more, total)


def learned(store: Store, state: str, number: int, holding: str = "") -> Page[ListedItem]:
    """`state` is `unconfirmed`, `confirmed` or `superseded`; without one, all that is in force."""
    every = store.learned.items(superseded=True)
    chosen = [item for item in every if _state(item) == state or not (state or item.superseded_by)]
    page = page_of(chosen, number, next((i for i, item in enumerate(chosen) if item.id == holding), None))
    texts = {fact.id: fact.text for fact in store.facts.all()} | {item.id: item.text for item in every}
    listed = [ListedItem(item, texts.get(item.superseded_by, "")) for item in page.items]
    return Page(listed, page.number, page.more, page.total)


def _state(item: Item) -> str:
    return "superseded" if item.superseded_by else "confirmed" if item.confirmed else "unconfirmed"
