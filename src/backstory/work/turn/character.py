"""Tells a system prompt that sets up a character or a story from an ordinary one."""

import re
from functools import lru_cache

from backstory.base.files import digest
from backstory.base.settings import Settings
from backstory.base.text import STOP_WORDS, fold, sentences, squeeze
from backstory.kinds.kind import STORY, space_name

_FICTION = re.compile(
    r"role[- ]?play|\b(?:stay|remain|always|speak|respond|reply|answer)\w* in[- ]character|break(?:ing)? character"
    r"|fictional (?:chat|conversation|character|world|story|setting)|\{\{char\}\}|(?:dungeon|game) ?master"
    r"|(?:interactive|collaborative|ongoing) (?:\w+ )?(?:story|fiction|novel|adventure)"
    r"|text[- ](?:based )?(?:adventure|rpg)"
    r"|you are (?:the|a|an) (?:\w+ )?(?:narrator|storyteller)|\bnarrate (?:the|a|an)\b"
    r"|pretend (?:to be|you are|that you)"
    r"|\b(?:we are|we're|let's) (?:co-)?(?:writ|tell|play)\w* (?:a|an) (?:\w+ ){0,2}(?:story|novel|tale|game|campaign)"
    r"|^\W*scenario\W*:|'s (?:persona|personality)\W*:",
    re.IGNORECASE | re.MULTILINE,
)
_REFUSED = re.compile(
    r"\b(?:not|never|no|don't|avoid|refuse|decline)\b[^.\n]{0,30}(?:role[- ]?play|pretend)\w*", re.IGNORECASE
)
_HELPER = re.compile(
    r"\b(?:assistant|helpful|helps?|language model|llm|chatbot|bot|(?:coding|support|software|autonomous|service) agent"
    r"|agentic|cli|copilot|expert|specialist|developer|programmer|engineer|tutor|teacher|coach|advis[eo]r|consultant|analyst"
    r"|translator|editor|reviewer|(?:created|made|trained|built|developed) by|based on)\b",
    re.IGNORECASE,
)
_FIGURE = re.compile(
    r"\b(?:pirate|wizard|witch|knight|elf|elven|dwarf|dragon|vampire|goblin|orc|demon|sorcer\w+|mage|bard|princess|prince"
    r"|queen|king|innkeeper|tavern|starship|detective|(?:girl|boy)friend|medieval|cyberpunk|kingdom|ghost|samurai)\b",
    re.IGNORECASE,
)
_NAME = r"[\"'*]*((?:[A-ZÀ-Þ][\w'’-]*\.? ){0,2}[A-ZÀ-Þ][\w-]*)"
_NAMINGS = [
    re.compile(pattern, re.MULTILINE)
    for pattern in (
        rf"Write {_NAME}['’]s next reply",
        rf"\b(?i:you are|you're|you play|you will play|play|playing|portray|the (?:role|part) of|pretend to be"
        rf"|(?:act|acting|role-?play|role-?playing|in character) as) {_NAME}",
        rf"(?:\b(?i:your name is)|^\W*(?i:character(?: name)?|name)\W*:) *{_NAME}",
        rf"^\W*{_NAME}['’]s (?i:persona)",
    )
]
_WORKING_FOLDER = re.compile(r"Your working directory is (.+)\.$", re.MULTILINE)
_TITLES = {"mr", "mrs", "ms", "dr", "st", "capt"}


def implied_space(system: str, settings: Settings) -> str:
    """A coding agent's working folder, or a story's own space; empty for an ordinary assistant."""
    if folder := _WORKING_FOLDER.search(system[:1000]):
        return space_name(folder[1])
    return story_space(system) if settings.character_spaces else ""


@lru_cache(maxsize=64)
def story_space(system: str) -> str:
    """The space that this prompt's chats share; empty for an ordinary assistant."""
    prompt = _REFUSED.sub("", system[:4000])
    name, opening = _name(prompt), "".join(sentences(prompt.strip())[:2])
    if _HELPER.search(opening):
        # A long prompt for an assistant mentions all sorts of things further down.
        fiction = bool(_FICTION.search(prompt[:600]))
    else:
        introduced = bool(name) and name not in (
            "ai",
            "chatgpt",
            "claude",
            "qwen",
            "gemma",
            "llama",
            "deepseek",
            "mistral",
        )
        if re.match(r"\W*name\W*:", opening, re.IGNORECASE):  # A character card, or the user's own details.
            introduced = bool(re.search(r"personality|appearance|backstory", prompt, re.IGNORECASE))
        cast = re.match(r"\W*(?:you are|you're|act as)\b", opening, re.IGNORECASE) and _FIGURE.search(opening)
        fiction = bool(_FICTION.search(prompt) or cast or introduced)
    if not fiction:
        return ""
    # Without a name, the wording tells stories apart; the lines with digits are what changes from day to day.
    steady = [sentence for sentence in sentences(prompt) if not re.search(r"\d", sentence)]
    return STORY + (name or digest(squeeze("".join(steady[:4]) or prompt), size=4))


def _name(prompt: str) -> str:
    for match in (match for naming in _NAMINGS for match in naming.finditer(prompt)):
        parts = []
        for part in fold(match[1]).split():
            parts.append(part.rstrip("."))
            if part.endswith(".") and parts[-1] not in _TITLES:
                break
        if parts[0] not in STOP_WORDS:
            return " ".join(parts)
    return ""
