"""What the model writes about saved files: table entries in idle time, and summaries to inject."""

from collections.abc import Generator

from backstory.base.errors import BackstoryError, Cancelled, ModelError, Unreachable
from backstory.base.files import digest, stamp
from backstory.base.model import Stop
from backstory.base.text import clip, shorten, terms
from backstory.kinds.seed_table import KEYWORDS
from backstory.work.compaction.summary import Summarizer
from backstory.work.store import Store

CONDENSE = "Summarise these saved exchanges. Keep every name, number and conclusion."
DESCRIBE = 'Describe the saved exchanges above in JSON: "summary" is one sentence, "keywords" are up to seven words.'
SCHEMA = {
    "type": "object",
    "properties": {"summary": {"type": "string"}, "keywords": {"type": "array", "items": {"type": "string"}}},
    "required": ["summary", "keywords"],
    "additionalProperties": False,
}


def condensed(store: Store, name: str, summarizer: Summarizer, instruction: str) -> Generator[str, None, str]:
    """Made once, and kept until the file changes. Yields progress."""
    seeds, key = store.seeds.load(name), digest(instruction)
    written = store.seeds.descriptions.written(name, seeds)
    if key not in written.condensed:
        written.condensed[key] = yield from summarizer.summarize([seed.text for seed in seeds], instruction or CONDENSE)
        store.seeds.descriptions.keep(name, written)
    return written.condensed[key]


class Describer:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._done: dict[str, str] = {}

    def __call__(self, stop: Stop) -> float | None:
        seeds = self._store.seeds
        for name in seeds.all() if self._store.settings.describe_seeds else ():
            stop.check()
            if self._done.get(name) != (current := stamp(seeds.folder / name)):
                try:
                    self._describe(name, stop)
                except Unreachable:
                    return 300
                except Cancelled:
                    raise
                except BackstoryError as error:
                    self._store.home.report(f"Describing {name} failed: {error}")
                self._done[name] = current
        return None

    def _describe(self, name: str, stop: Stop) -> None:
        store, seeds = self._store, self._store.seeds.load(name)
        if (written := store.seeds.descriptions.written(name, seeds)).described or not seeds:
            return
        model = store.server.current_model()
        share = min(6000, store.server.context(model)) // len(seeds[-12:])
        text = "\n\n".join(clip(seed.text, share) for seed in seeds[-12:])
        question = [{"role": "user", "content": f"{text}\n\n{DESCRIBE}"}]
        answer = store.server.ask(question, model=model, max_tokens=200, schema=SCHEMA, stop=stop).json()
        if not isinstance(answer, dict) or not isinstance(summary := answer.get("summary"), str):
            raise ModelError("The model gave no summary.")
        known, keywords = set(terms(text)), answer.get("keywords")
        written.described = True
        if known.intersection(terms(summary)):  # A refusal, or talk of something else, shares no word with the file.
            listed = keywords if isinstance(keywords, list) else str(keywords or "").split(",")
            written.summary = shorten(summary, 300)
            written.keywords = list(dict.fromkeys(shorten(str(word), 30) for word in listed if word))[:KEYWORDS]
        store.seeds.descriptions.keep(name, written)
