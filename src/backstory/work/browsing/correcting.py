"""Corrections that take more than one step, each as one action that can be undone."""

from backstory.base.errors import NotFound
from backstory.base.history import USER
from backstory.base.settings import parse_settings
from backstory.kinds.facts import Saved
from backstory.work.store import Store
from backstory.work.turn.choices import rename_seeds


def edit_fact(store: Store, id: str, text: str) -> Saved:
    with store.home.change(USER) as change:
        old = store.facts.get(id)
        saved = store.facts.edit(id, text, change)
        change.describe(f"Change {old.text if old else id} to {saved.fact.text}")
    return saved


def move_saved(store: Store, old: str, category: str, name: str) -> str:
    """Rename a saved file or give it another category, and give its new name."""
    with store.home.change(USER) as change:
        if store.seeds.resolve(old) != f"seed:{old}":
            raise NotFound(f"{old} has been moved or deleted meanwhile.")
        store.seeds.move(old, new := store.seeds.name_for(category, name), change)
        rename_seeds(store.home, {old: new}, change)
        change.describe(f"Move {old} to {new}")
    store.seeds.tidy([old])
    return new


def rename_category(store: Store, old: str, typed: str) -> str:
    seeds = store.seeds
    with store.home.change(USER) as change:
        moves = {name: seeds.name_for(typed, name.rpartition("/")[2]) for name in seeds.select(f"{old}/*")}
        for name, target in moves.items():
            seeds.move(name, target, change)
        new = next(iter(moves.values())).partition("/")[0]
        rename_seeds(store.home, moves | {old + end: new + end for end in ("", "/*", "/*.json")}, change)
        change.describe(f"Rename the category {old} to {new}")
    seeds.tidy(moves)
    return new


def choose(store: Store, name: str, typed: str) -> bool:
    """Change a setting; nothing typed is its default. False if a flag or a variable keeps another value in force."""
    store.home.configure({name: typed or None})
    if name.endswith("_model"):
        store.learning.retry()
    store.idle.wake()
    wanted = getattr(parse_settings({name: typed} if typed else {}, "the change"), name)
    return bool(getattr(store.settings, name) == wanted)
