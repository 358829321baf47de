"""Summaries of any length of text, by calls that each fit the context with their output."""

import re
from collections.abc import Generator, Sequence
from dataclasses import dataclass

from backstory.base.errors import ModelError
from backstory.base.model import ModelServer, Stop
from backstory.base.secrets import redact
from backstory.base.settings import Settings
from backstory.base.text import clip, sentences, split, squeeze
from backstory.kinds.archive import Message, speaker
from backstory.work.compaction.measure import weigh_text

SYSTEM = "You write short, factual summaries of conversations. You never continue the conversation."
HAND_OFF = (
    "Write a summary of the conversation above in plain prose, in the third person. Say what the user wants, what was "
    "decided, and what is still to do. If something changed, give only how it stands now. "
    "Keep names and numbers exactly."
)
"""Told only to summarise, a 1.7B model repeats the dialogue; asked who the user is, or for reasons, it invents them."""
MERGE = "The notes above are about one conversation, oldest first. Where they disagree, the later one holds."
REPLY_CHARACTERS = 1500
"""Of each long reply, for a summary. Its start and end carry the gist, and recall has the rest."""
MARGIN = 0.85
_REFUSAL = re.compile(
    r"\W*(?:I(?:'m| am) (?:sorry|unable)|I can(?:not|'t)|Sorry\b|Which text|Please provide)", re.IGNORECASE
)


def as_text(messages: Sequence[Message]) -> str:
    lines = []
    for message in messages:
        text = " ".join([message.content, *(f"(called {clip(call, 200)})" for call in message.calls)])
        limit = {"assistant": REPLY_CHARACTERS, "tool": 400}.get(message.role)
        if limit and len(text) > limit:
            text = f"{clip(text, limit * 3 // 4)} {text[-limit // 4 :].partition(' ')[2]}"
        lines.append(f"{speaker(message)}: {text.strip()}")
    return "\n".join(lines)


@dataclass(frozen=True)
class Summarizer:
    server: ModelServer
    model: str
    context: int
    settings: Settings
    stop: Stop

    @property
    def output_tokens(self) -> int:
        return min(self.settings.summary_output_tokens, self.context // 8)

    def summarize(self, texts: Sequence[str], instruction: str, earlier: str = "") -> Generator[str, None, str]:
        """Yields progress if it takes more than one call. Raises ModelError rather than give a poor summary."""
        instruction = clip(instruction, self.context // 2)
        free = int((self.context - 2 * self.output_tokens) * MARGIN) - weigh_text(SYSTEM + MERGE + instruction) - 30
        room = min(free, max(self.settings.summary_chunk_tokens, 3 * self.output_tokens))
        if room < 2 * self.output_tokens:
            raise ModelError(f"A context of {self.context} tokens is too small to summarise in.")
        chunks = _chunks(list(map(redact, texts)), min(room, self.settings.summary_chunk_tokens))
        question, step = instruction, "Summarising part"
        while len(chunks) > 1:
            notes = []
            for number, chunk in enumerate(chunks, 1):
                yield f"{step} {number} of {len(chunks)}…"
                # Two notes always fit one call, so every round makes fewer.
                notes.append(_within(self._ask(chunk, question), room // 2 - 2))
            chunks, question, step = _chunks(notes, room), f"{MERGE} {instruction}", "Merging part"
        longest = self.output_tokens * 5 // 4
        if not earlier:
            return _within(self._ask(chunks[0], question), longest)
        # Given the old summary and the new turns together, a small model repeats the one and drops the other.
        later = f"\n\nLater: {_within(self._ask(chunks[0], question, 0.5), longest // 2)}" if chunks[0] else ""
        if weigh_text(earlier + later) > longest:
            earlier = self._ask(_within(earlier, room), f"{MERGE} {instruction}", 0.5)
        return _within(earlier, longest - weigh_text(later)) + later

    def _ask(self, text: str, instruction: str, share: float = 1) -> str:
        """The instruction comes last, where a small model still has it in mind."""
        words = int(self.output_tokens * share / 2)
        for limit, allowed in ((words, self.output_tokens), (words // 2, self.output_tokens * 2)):
            allowed = min(allowed, self.settings.summary_output_tokens)
            question = f"<conversation>\n{text}\n</conversation>\n\n{instruction} Write at most {limit} words."
            messages = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": question}]
            answer = self.server.ask(messages, model=self.model, max_tokens=allowed, stop=self.stop)
            if answer.complete and answer.text and not _REFUSAL.match(answer.text):
                return redact("".join(dict.fromkeys(sentences(answer.text))).strip())
        fault = "was cut off" if answer.text and not answer.complete else "is a refusal" if answer.text else "is empty"
        raise ModelError(f"The model's summary {fault}{', with only reasoning' if answer.reasoning else ''}.")


def _within(text: str, tokens: int) -> str:
    weight = weigh_text(text)
    return text if weight <= tokens else clip(text, int(len(text.encode()) * tokens / weight * 0.9))


def _chunks(texts: Sequence[str], room: int) -> list[str]:
    """Whole texts where they fit."""
    chunks, used = [""], 0
    for text in texts:
        for piece in [f"{text}\n"] if weigh_text(text) < room else split(f"{text}\n", room // 4, room // 2):
            weight = weigh_text(piece)
            if used + weight > room and squeeze(chunks[-1]):
                chunks, used = [*chunks, ""], 0
            chunks[-1] += piece
            used += weight
    return [chunk.strip() for chunk in chunks]
