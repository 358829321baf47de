"""What each typed command does. A handler takes the turn and the rest of the message, and gives the reply."""

from collections.abc import Callable, Generator, Iterator, Sequence
from difflib import get_close_matches
from typing import TYPE_CHECKING

from backstory.base.errors import BackstoryError, NotFound
from backstory.base.text import shorten
from backstory.kinds.facts import Fact
from backstory.kinds.kind import space_name
from backstory.work.status import status
from backstory.work.turn import compaction_commands, seed_commands
from backstory.work.turn.grammar import Command
from backstory.work.turn.plan import Block, within
from backstory.work.turn.prompt import Report
from backstory.work.turn.standing import fact_blocks, standing_budget

if TYPE_CHECKING:
    from backstory.work.turn.turn import Turn

Reply = str | Generator[str, None, str]
"""Long work yields its progress first."""
SHOWN_CHARACTERS = 8000
SEED_SCORE = 40
"""Lower than for other results: the user is sure that the file exists, but not of its words."""
UNDO = "`/memories undo` takes that back."
HELP = """Commands start a message.

- `remember: …` saves a fact. `remember global:` and `remember chat:` say where.
- `forget: …` removes a fact by its label, its number in the last list, or words in it.
- `/memories list` lists what is saved; `find WORDS` searches; `show ID` and `delete ID` take an id or a number.
- `save memory 4; category cats; name diet` saves a reply, or `2 to 5` several. `/memories messages` numbers them.
- `/memories inject cats/diet` keeps a saved file in this chat until `/memories remove`. `table` describes them all.
- `/compact [note]` puts a summary in the place of this chat's older turns; `/resume [name]` starts from one.
- `/memories prompt TEXT` says how this chat is summarised.
- `/memories undo` takes back your last action in this chat.
- `/memories why` shows what the last turn was given.
- `/memories off` takes this whole chat off the record, until `/memories on`.
- `/memories space NAME` moves this chat to a space of its own; `name NAME` names it.
- `/memories model list|set|clear` chooses the models that learn; `reset --confirm` erases what they learned.
- `/memories status` and `/memories path` show how things stand and where the files are."""


def run(turn: "Turn", command: Command) -> Reply:
    if command.name == "forget":
        return forget(turn, command.argument, command.scope)
    if handler := HANDLERS.get(command.name):
        return handler(turn, command.argument.strip())
    hint = "".join(f" Did you mean `/memories {name}`?" for name in get_close_matches(command.name, HANDLERS, n=1))
    return f"There is no command `/memories {shorten(command.name, 40)}`.{hint} `/memories help` lists them."


def forget(turn: "Turn", words: str, scope: str | None) -> str:
    words = words.strip()
    if words.lstrip("#").rstrip(".").isdecimal() and (id := _listed(turn, words.rstrip("."), strict=len(words) < 4)):
        return delete(turn, id)
    facts = [
        fact
        for fact in turn.store.facts.matching(words, turn.place)
        if not scope or (fact.scope == "chat") == (scope == "chat")
    ]
    if len(facts) > 1:
        return f"Several facts match, so none was removed. Say `forget:` and the number.\n\n{_numbered(turn, facts)}"
    if not facts:
        return (
            f"No fact matches “{shorten(words, 80)}”. `/memories list` shows them, and `/memories find` searches chats."
        )
    return delete(turn, facts[0].id)


def _listed(turn: "Turn", typed: str, strict: bool = True) -> str:
    """The id that a number stood for in the last list, which does not shift when other items go."""
    if not (digits := typed.lstrip("#")).isdecimal() or len(digits) > 6:
        return typed if strict else ""
    listings = (row.listing for row in reversed(turn.conversation.earlier_rows) if row.listing)
    listing = next(listings, None) or [fact.id for fact in turn.store.facts.visible(turn.place)]
    if 1 <= int(digits) <= len(listing):
        return listing[int(digits) - 1]
    if strict:
        raise NotFound(f"The last list has no number {digits}. `/memories list` shows the facts.")
    return ""


def _numbered(turn: "Turn", facts: Sequence[Fact]) -> str:
    turn.conversation.row.listing = [fact.id for fact in facts]
    notes = (fact.scope + (", overridden" if fact.overridden else "") for fact in facts)
    return "\n".join(f"{n}. {fact.text} ({note})" for n, (fact, note) in enumerate(zip(facts, notes, strict=True), 1))


def list_all(turn: "Turn", argument: str) -> str:
    if argument:
        return seed_commands.table(turn, argument)
    facts = turn.store.facts.visible(turn.place)
    listed = f"Facts:\n\n{_numbered(turn, facts)}" if facts else "No facts yet. `remember: …` saves one."
    return f"{listed}\n\n{seed_commands.listing(turn)}".strip()


def find(turn: "Turn", words: str) -> str:
    """The best three saved files, then the best of all else."""
    store, words = turn.store, _required(words, "find WORDS")
    others = [name for kind in store.kinds for name in kind.names if name != "seed"]
    hits = store.search(words, ["seed"], 3, SEED_SCORE) + store.search(words, others, 3, place=turn.place)
    turn.conversation.row.listing = [hit.id for hit in hits]
    lines = (
        f"{n}. `{hit.id}` ({hit.date or hit.kind}) {hit.description or hit.excerpt}" for n, hit in enumerate(hits, 1)
    )
    return "Found:\n\n" + "\n".join(lines) if hits else f"Nothing matches “{shorten(words, 80)}”."


def show(turn: "Turn", id: str) -> str:
    id = _listed(turn, _required(id, "show ID"))
    if ":" not in id and not turn.store.exists(id):
        id = f"seed:{turn.store.seeds.select(id)[0]}"
    text = turn.store.read(id)
    more = f"\n\n… `backstory read {id}` prints the rest." if len(text) > SHOWN_CHARACTERS else ""
    return f"`{id}`\n\n{text[:SHOWN_CHARACTERS]}{more}"


def delete(turn: "Turn", id: str) -> str:
    id = _listed(turn, _required(id, "delete ID"))
    if id.startswith("seed:") or (":" not in id and not turn.store.exists(id)) or turn.store.seeds.resolve(id):
        return seed_commands.delete(turn, id)
    return f"Forgot “{turn.store.forget(id, turn.place)}”. {UNDO}"


def undo(turn: "Turn", argument: str) -> str:
    return f"Undid “{turn.store.undo(turn.place).summary}”."


def why(turn: "Turn", argument: str) -> str:
    reports = (
        turn.store.ledger.memo(turn.conversation.id, f"report {row.turn}", Report)
        for row in reversed(turn.conversation.earlier_rows)
    )
    if not (report := next(filter(None, reports), None)):
        return "The model has not been asked anything in this chat yet."
    lines = [f"- {line}" for line in _told(turn, report.blocks)]
    for excerpts, note in ((report.excerpts, ""), (report.resent, ", recalled in an earlier turn")):
        lines += [f"- {shorten(e.line, 240)} ({e.date}, from “{e.title}”, `{e.id}`{note})" for e in excerpts]
    if not lines:
        return "The last turn was given nothing from memory."
    spent = sum(tokens for name, tokens in report.spent.items() if name not in ("system", "chat"))
    return f"The last turn was given about {spent:,} tokens of its {report.context:,}:\n\n" + "\n".join(lines)


def _told(turn: "Turn", blocks: Sequence[Block]) -> Iterator[str]:
    """The text and the source of each. One that has gone since is named only by its kind."""
    store = turn.store
    facts = {fact.id: fact for fact in store.facts.visible(turn.place)}
    texts = {id: fact.text for id, fact in facts.items()}
    texts |= {item.id: item.text for item in store.learned.items(superseded=True)}
    saved = store.facts.saved_on([facts[block.item] for block in blocks if block.item in facts])
    for block in dict.fromkeys(blocks):
        source = ", ".join(filter(None, [block.source, saved.get(block.item)]))
        yield f"{texts.get(block.item, block.section.capitalize())} ({source}, `{block.item}`)"


def off(turn: "Turn", argument: str) -> str:
    turn.choose("Take the chat off the record", off=True)
    return "This chat is off the record, earlier turns too: not stored, recalled or learned from until `/memories on`."


def on(turn: "Turn", argument: str) -> str:
    turn.choose("Put the chat back on the record", off=False)
    paused = "" if turn.settings.record else " But the setting `record` has paused all recording."
    return f"This chat is on the record. What was said while it was off stays unrecorded.{paused}"


def space(turn: "Turn", name: str) -> str:
    if name:
        turn.choose(f"Move the chat to the space {name}", space=space_name(name))
    return f"This chat is {'now ' if name else ''}in the space “{turn.place.space or 'default'}”."


def name_chat(turn: "Turn", name: str) -> str:
    turn.conversation.name(shorten(_required(name, "name NAME"), 200))
    return f"This chat is now called “{shorten(name, 200)}”."


def show_status(turn: "Turn", argument: str) -> str:
    conversation, facts = turn.conversation, fact_blocks(turn.store.facts.visible(turn.place))
    record = "on the record" if conversation.recording else "off the record"
    lines = [f"This chat: `{conversation.id}`, in the space “{turn.place.space or 'default'}”, {record}"]
    if (fitting := len(within(facts, standing_budget(turn.context)))) < len(facts):
        lines.append(f"Facts: only {fitting} of {len(facts)} fit their budget; the others are recalled when relevant")
    return "Status:\n\n" + "\n".join(f"- {line}" for line in [*lines, *status(turn.store).lines()])


def path(turn: "Turn", argument: str) -> str:
    store = turn.store
    places = {"Home": store.home.root, "Facts and saved exchanges": store.facts.folder, "Settings": store.home.config}
    places["This chat"] = store.chats.path(turn.conversation.id)
    return "Files:\n\n" + "\n".join(f"- {name}: `{place}`" for name, place in places.items())


def _required(argument: str, usage: str) -> str:
    if not argument:
        raise BackstoryError(f"Say what: `/memories {usage}`.")
    return argument.strip("`")


HANDLERS: dict[str, Callable[["Turn", str], Reply]] = {
    "help": lambda turn, argument: HELP,
    "status": show_status,
    "path": path,
    "list": list_all,
    "find": find,
    "show": show,
    "delete": delete,
    "undo": undo,
    "why": why,
    "off": off,
    "on": on,
    "space": space,
    "name": name_chat,
    "save": seed_commands.save,
    "exit": seed_commands.cancel,
    "messages": seed_commands.messages,
    "inject": seed_commands.inject,
    "remove": seed_commands.remove,
    "table": seed_commands.table,
    "compactions": seed_commands.compactions,
    "compact": compaction_commands.compact,
    "resume": compaction_commands.resume,
    "prompt": compaction_commands.summary_prompt,
    "model": lambda turn, argument: turn.store.learning.command("model", argument, turn.place),
    "reset": lambda turn, argument: turn.store.learning.command("reset", argument, turn.place),
}
