"""Tells a system prompt that sets up a character or a story from an ordinary one."""

import re
from functools import lru_cache

from backstory.base.files import digest
from backstory.base.settings import Settings
from backstory.base.text import STOP_WORDS, fold, sentences, squeeze
from backstory.kinds.kind import STORY, space_name

_FICTION = re.compile(
    r"role[- ]?play|character\(|rollenspiel|(?:deiner|der) rolle|jeu de rôle|juego de rol|gioco di ruolo|ролев"
    r"|扮演|ロールプレイ|なりきって|롤플레이|역할극"
    r"|\b(?:stay|remain|always|speak|respond|reply|answer)\w* in[- ]character|break(?:ing)? character"
    r"|fictional (?:chat|conversation|character|world|story|setting)|\{\{char\}\}|<START>"
    r"|(?:dungeon|game) ?master"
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
_SKILL = re.compile(r"\b(?:can|help with|such as|including|good at)\b[^.\n]*", re.IGNORECASE)
_ASSISTANT = re.compile(
    r"\b(?:assistant|helpful|language model|llm|chatbot|(?:coding|support|software|autonomous"
    r"|service) agent|agentic|cli"
    r"|copilot|(?:created|made|trained|built|developed) by)\b",
    re.IGNORECASE,
)
_PROFESSION = re.compile(
    r"\b(?:helps?|expert|developer|programmer|engineer|tutor|teacher|coach|advis[eo]r|consultant"
    r"|analyst|translator|editor"
    r"|reviewer|writer|guide|planner|lawyer|accountant|\w{4,}(?:ist|ician|itian))\b",
    re.IGNORECASE,
)
_CAST = re.compile(r"\W*(?:(?i:you are|you're|act as|your name is)\b|[A-Z]\w+ is an? )")
_LIFE = re.compile(
    r"[A-Z]\w+, (?:an?|the|my) |\b(?i:you (?:live|grew|were born|love|hate|speak in|are an? )"
    r"|personality|appearance|backstory)"
)
_FIGURE = re.compile(
    r"\b(?:pirate|wizard|witch|knight|elf|elven|dwarf|dragon|vampire|goblin|orc|demon|sorcer\w+"
    r"|mage|bard|princess|prince"
    r"|queen|king|innkeeper|tavern|starship|detective|(?:girl|boy)friend|medieval|cyberpunk|kingdom"
    r"|ghost(?! ?writ)|guardian|samurai)\b",
    re.IGNORECASE,
)
_NAME = r"[\"'*]*((?:[A-ZÀ-Þ][\w'’-]*\.? ){0,2}[A-ZÀ-Þ][\w-]*)"
_NAMINGS = [
    re.compile(pattern, re.MULTILINE)
    for pattern in (
        rf"(?:\b(?:Du bist|Tu es|Eres)|(?i:character)\() ?{_NAME}",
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
    name = _name(prompt)
    if not _is_fiction(prompt, name):
        return ""
    # Without a name, the wording tells stories apart; the lines with digits are what changes from day to day.
    steady = [sentence for sentence in sentences(prompt) if not re.search(r"\d", sentence)]
    return STORY + (name or digest(squeeze("".join(steady[:4]) or prompt), size=4))


def _is_fiction(prompt: str, name: str) -> bool:
    opening = "".join(sentences(prompt.strip())[:2])
    if _ASSISTANT.search(opening):
        # A long prompt for an assistant mentions all sorts of things further down.
        return bool(_FICTION.search(_SKILL.sub("", prompt[:600])))
    if _FICTION.search(prompt) or (_CAST.match(opening) and _FIGURE.search(opening)):
        return True
    # People name their assistants too, so a name needs a life to go with it.
    return bool(name and not _PROFESSION.search(opening) and _LIFE.search(prompt))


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
