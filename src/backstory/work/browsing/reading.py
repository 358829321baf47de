"""An archived chat, with what each of its turns was given."""

from itertools import accumulate
from typing import NamedTuple

from backstory.kinds.archive import Chat, Message
from backstory.work.browsing.listings import chat_titles
from backstory.work.browsing.paging import Page, page_of
from backstory.work.recall.results import Excerpt
from backstory.work.seeds.saving import archived_replies
from backstory.work.store import Store
from backstory.work.turn.choices import Choices, load_choices
from backstory.work.turn.prompt import Report


class Added(NamedTuple):
    section: str
    id: str
    text: str
    """Empty once it has been changed or forgotten."""
    source: str = ""
    excerpt: Excerpt | None = None
    resent: bool = False


class Given(NamedTuple):
    added: list[Added]
    spent: dict[str, int]
    context: int


class Shown(NamedTuple):
    number: int
    message: Message
    reply: int
    """Its number for saving; 0 unless it is a reply."""
    given: Given | None


class Reading(NamedTuple):
    chat: Chat
    choices: Choices
    page: Page[Shown]


def read_chat(store: Store, id: str, number: int, message: int = 0) -> Reading:
    """With `message`, the page that holds it."""
    chat = store.chats.load(id)
    are_replies = [len(archived_replies([message])) for message in chat.messages]
    replies = [count * is_reply for count, is_reply in zip(accumulate(are_replies), are_replies, strict=True)]
    page = page_of(range(len(chat.messages)), number, message - 1 if message else None)
    reports = {
        position: report
        for position in page.items
        if replies[position] and (report := store.ledger.memo(id, f"report {chat.messages[position].turn}", Report))
    }
    texts = _texts(store, list(reports.values())) if reports else {}
    shown = [
        Shown(i + 1, chat.messages[i], replies[i], _given(reports[i], texts) if i in reports else None)
        for i in page.items
    ]
    return Reading(chat, load_choices(store.home, id), Page(shown, page.number, page.more, page.total))


def _texts(store: Store, reports: list[Report]) -> dict[str, str]:
    """By id, for all that a report may name and that still exists."""
    return (
        {fact.id: fact.text for fact in store.facts.all()}
        | {item.id: item.text for item in store.learned.items(superseded=True)}
        | {f"seed:{name}": name for name in store.seeds.all()}
        | chat_titles(store, (e.item for report in reports for e in (*report.excerpts, *report.resent)))
    )


def _given(report: Report, texts: dict[str, str]) -> Given:
    blocks = dict.fromkeys(report.blocks)
    added = [Added(block.section, block.item, texts.get(block.item, ""), block.source) for block in blocks]
    added += [
        Added("excerpts", e.id, e.text if e.item in texts else "", excerpt=e, resent=resent)
        for excerpts, resent in ((report.excerpts, False), (report.resent, True))
        for e in excerpts
    ]
    return Given(added, {name: tokens for name, tokens in report.spent.items() if tokens}, report.context)
