"""Turns what a user asks us to remember into lines that read the same to whoever speaks next."""

import re

from backstory.base.text import squeeze

_LABELLED = re.compile(r"([^:：]{1,60})[:：](.+)")
_NOT_A_LABEL = re.compile(
    r"[^:：]*(?:\d:\d\d|://|\b(?:mailto|tel|urn):\S|\b[A-Za-z]:[\\/]|::)|(?:i|you|we|he|she|they)[ '’]", re.IGNORECASE
)
_LIST_MARKER = re.compile(r"^(?:[-*•]|\d{1,2}[.)]) (?=\S)")
_SEVERAL = re.compile(
    r"\b(?:allerg(?:y|ies|ic to)|intolerances?|medications?|medicines?|languages?|child|children|kids?|sons?|daughters?"
    r"|pets?|cats?|dogs?|hobby|hobbies|interests?|skills?|friends?|siblings?|brothers?|sisters?|conditions?"
    r"|(?:dis)?likes|preferences?|restrictions?|notes?|rules?|goals?|todo|meds|allergens?|prescriptions?|grandchild(?:ren)?)"
    r"(?:'s)?(?: names?| \w+(?:ed|en)| \(.*\))?$"
)
_ONLY_ONE = re.compile(
    r"\b(?:favou?rite|preferred|main|primary|native|first|default|best|\w+est|reply|response|ai|ui)\b"
)
_CLAUSE = re.compile(r"(?:[,;.] (?:and |but |also )?| and )(?=(?:my|your|i|you|call me)\b)", re.IGNORECASE)
_PERSONAL = re.compile(r"\b(?:(?<!war )i|my|me|mine|myself|you|your|yours|yourself|user|ai)\b", re.IGNORECASE)
_OWNER = re.compile(r"(?:(my|(?:the )?user's)|(your|(?:the )?ai's)) (.+)", re.IGNORECASE)
_ATTRIBUTE = re.compile(r"((?:my|your)(?: [\w'-]+){1,4}?)(?: is| are|(?<=name)'s) (.+)", re.IGNORECASE)
_PLAIN_ATTRIBUTE = re.compile(
    r"\b(?:favou?rite .*|preferred .*|age|city|country|address|e-?mail"
    r"|\w*name|number|birthday|pronouns|colou?r|type|size"
    r"|time ?zone|tone|style|role|profession|occupation|editor|shell|diet|language|allerg\w+|hobb\w+|medication)$",
    re.IGNORECASE,
)
_NAME = r"((?-i:[^\W\d_a-z])[\w'.-]*(?: [\w'.-]+){0,2}|\w+)"
_I_AM = r"(?:i am|i'm)"
_STATEMENTS = {
    rf"(?:call me|{_I_AM} called) (?!back|later|tomorrow|tonight){_NAME}": "User name",
    rf"(?:you are called|you're called|call yourself|i(?: will|'ll) call you) {_NAME}": "AI Name",
    rf"{_I_AM} (?:also )?allergic to (.+)": "User allergy",
    rf"{_I_AM} (\d+)(?: years old)?": "User age",
    r"i (?:now )?live in ((?-i:[A-Z]).+?)(?: now)?": "User city",
    r"i (?:also )?speak ((?-i:[A-Z]).+)": "User language",
    r"i work as (.+)": "User job",
}
_ASKED = {"city": "Where I live", "job": "What I work as", "age": "How old I am", "name": "What I am called"}
_ASKED |= {"language": "What I speak", "allergy": "What I am allergic to", "location": "Where I live"}
_SUBJECT = re.compile(
    r"(?P<who>(?<![\w'-])(?:i|you)(?![\w./-]))(?:'(?P<short>m|re|ve|ll|d)\b"
    r"| (?P<adverb>(?:(?:always|never|often|also|just|still|now|only|sometimes|\w{3,}ly) )*)(?P<verb>[a-z']+))?",
    re.IGNORECASE,
)
_SHORT = {"m": "is", "re": "is", "ve": "has", "ll": "will", "d": "would"}
_THIRD_PERSON = {"am": "is", "are": "is", "were": "was", "have": "has", "don't": "doesn't", "haven't": "hasn't"}
_UNCHANGED = re.compile(
    r"\w*(?<!e)ed|\w+'t|can|cannot|could|will|would|shall|should|may|might|must|was|had|did|got|went|made|took|met|left"
    r"|bought|sold|lost|won|grew|broke|wrote|said|told|saw|gave|found|began|became|came|ran|paid|built|spent|kept|ate"
    r"|to|and|or|in|on|at|for|with|about|that|the|a|an|when|if|as|so"
)
_PRONOUNS = {"my": "the user's", "mine": "the user's", "me": "the user", "myself": "themself"}
_PRONOUNS |= {"your": "the AI's", "yours": "the AI's", "yourself": "itself"}


def split_label(line: str) -> tuple[str, str]:
    """The label is empty if the line has none: a URL, a time of day or a path does not make one."""
    match = _LABELLED.fullmatch(line)
    if not match or _NOT_A_LABEL.match(line) or not match[2].strip() or len(match[1].split()) > 6:
        return "", line
    return match[1].strip(), match[2].strip()


def holds_several(label: str) -> bool:
    return bool(_SEVERAL.search(label.casefold())) and not _ONLY_ONE.search(label.casefold())


def as_asked(label: str) -> str:
    """The words in which a question would ask for a fact, if they are not the label's."""
    return _ASKED.get(label.casefold().removeprefix("user "), "")


def is_personal(line: str) -> bool:
    """About the user or the AI."""
    return bool(_PERSONAL.search(split_label(line)[0] or line))


def is_about_ai(line: str) -> bool:
    about = r"(?:the )?(?:ai|assistant|bot|your)\b|(?!user)[^:]{0,30}\b(?:ai|assistant|bot)(?:'s)?(?: name)?:"
    return bool(re.match(about, line, re.IGNORECASE))


def unformatted(line: str) -> str:
    """Without a list's marker, or bold type around a label."""
    return re.sub(r"^\*\*([^*]{1,60})\*\*", r"\1", _LIST_MARKER.sub("", line))


def fact_lines(text: str) -> list[str]:
    """A list has a fact on each line. Other text on several lines is one."""
    lines = [squeeze(line) for line in text.splitlines() if line.strip()]
    if not all(_LIST_MARKER.match(line) or split_label(line)[0] for line in lines):
        lines = [" ".join(lines)]
    return [fact for line in lines if line for fact in _translate(unformatted(line))]


def _translate(line: str) -> list[str]:
    label, value = split_label(line)
    if label:
        return [f"{_label(label)}: {value}" if _OWNER.fullmatch(label) else line]
    line = re.sub(r"^that (?=(?:i|my|you|your)\b)", "", line.replace("’", "'"), flags=re.IGNORECASE)
    clauses: list[str] = []
    for clause in _CLAUSE.split(line):
        # "My wife and I live in Lyon" is one clause.
        joined = clauses and len(clauses[-1].split()) < 3 and not _labelled(clauses[-1])
        clauses.append(f"{clauses.pop()} and {clause}" if joined else clause)
        clauses[-1] = clauses[-1].rstrip(".! ")
    labelled = [_labelled(clause) for clause in clauses]
    if not any(labelled):
        return [third_person(line)]
    return [fact or third_person(clause) for clause, fact in zip(clauses, labelled, strict=True)]


def _labelled(clause: str) -> str | None:
    for pattern, label in _STATEMENTS.items():
        if match := re.fullmatch(pattern, clause, re.IGNORECASE):
            return f"{label}: {match[1]}"
    match = _ATTRIBUTE.fullmatch(clause)
    if not match or _PERSONAL.search(value := re.sub(r"^(?:called|named) ", "", match[2])):
        return None
    # "My wife is Anna" gives a value. "My wife is pregnant" is news, which must not take Anna's place.
    is_value = re.match(r"(?:an? |the )?(?:[^\sa-z]|\S*[\d@/])", value)
    is_plain = _PLAIN_ATTRIBUTE.search(match[1]) and not re.match(r"(?:not|very|so|too|in|\w+ed|\w+ to)\b .*", value)
    return f"{_label(match[1])}: {value}" if is_value or is_plain else None


def _label(owned: str) -> str:
    match = _OWNER.fullmatch(owned)
    assert match
    name = match[3].lower() if match[3].isupper() and len(match[3]) > 3 else match[3]
    return f"User {name}" if match[1] else f"AI {name[0].upper()}{name[1:]}"


def third_person(sentence: str) -> str:
    """Quoted words are left as they are."""
    parts = re.split(r"(\"[^\"]*\"|“[^”]*”|`[^`]*`|\S+://\S+)", sentence)
    pronoun = re.compile(rf"(?<![\w./-])(?<!\ba )(?<!the )(?:{'|'.join(_PRONOUNS)})(?![\w/-]|\.\w)", re.IGNORECASE)
    for i in range(0, len(parts), 2):
        parts[i] = pronoun.sub(lambda match: _PRONOUNS[match[0].lower()], _SUBJECT.sub(_subject, parts[i]))
    return re.sub(r"^the (user|AI)\b", lambda match: match[1].replace("user", "User"), "".join(parts))


def _subject(match: re.Match[str]) -> str:
    before = match.string[: match.start()]
    if match["who"] == "I" and re.search(r"\w [A-Z]\w+ $", before):
        return match[0]  # World War I
    who = "the user" if match["who"].lower() == "i" else "the AI"
    if match["short"]:
        return f"{who} {_SHORT[match['short'].lower()]}"
    if not (verb := match["verb"]):
        return who
    if verb in _THIRD_PERSON:
        verb = _THIRD_PERSON[verb]
    elif verb.islower() and not _UNCHANGED.fullmatch(verb) and not re.fullmatch(r"\w+ \w+ and ", before):
        verb = re.sub(r"(?<=[^aeiou])y$", "ie", verb) + ("es" if re.search(r"(?:s|sh|ch|x|z|o)$", verb) else "s")
    return f"{who} {match['adverb']}{verb}"
