"""The typed forms of the Persisting Memories plugins, with the misspellings that they accept."""

import re

import msgspec


def _any(spellings: str) -> str:
    return f"(?:{'|'.join(sorted(spellings.split(), key=len, reverse=True))})"


_VERB = _any("save sav sve sv store remember persist")
_MEM = _any("memory mem mm mmry memry mry mmy memy memories mems")
_MSG = _any("message msg messages msgs reply replies")
_TO = _any(r"through thru thrugh thruogh thorugh thurogh to too - – — \.\.")
_CATEGORY = _any("category categroy categary categry catgry catagory catgory categoy")
_NAME = _any("name nmae nam nme named")
_TABLE = _any("table tables tbl tble tabel")
_GET = _any("fetch fetsh retrieve retrive retreive get grab pull")
_FIND = _any(
    f"search serch srch searching find fnd look lok looking recall locate lcoate "
    f"remember rember recollect recollecting {_GET}"
)
_COMPACTION = _any("compaction compactions compacton compact campaction campactun compactun compacten comp")
_PLEASE = r"(?:(?:please|can you|could you|do you|i'm|i am),? )*"


def _pattern(source: str) -> re.Pattern[str]:
    return re.compile(source, re.IGNORECASE | re.DOTALL)


_NUMBER = rf"\s*{_MSG}?\s*(?:#|no\.|number)?\s*(\d{{1,6}})(?!\d)"
_SAVE = _pattern(
    rf"(?:please,? )?{_VERB}\s*(?:(?:the|this|last) )*{_MEM}(?:{_NUMBER}(?:\s*{_TO}\s*{_MEM}?{_NUMBER})?|\b)(.*)"
)
_KEY = rf"(?:the\s+)?(?:{_MEM}\s*)?(?:(?P<category>{_CATEGORY})|{_NAME})"
_FIELD = _pattern(rf"(?:and |with |in |to |under )?{_KEY}(?P<gap>\s*[:=：]\s*|\s+is\s+|\s*)(?P<value>.+)")
_INNER_FIELD = _pattern(rf"\s+(?:and |with )?(?={_KEY}\b\W*\w)")
_DELIMITER = _pattern(rf"[;,\n；，]|\.\s*(?=\Z|{_KEY}\b)")
_PATH = _pattern(r"(?:as |to |in )?([^/\s][^/]*)/([^/]+)")
EXIT = _pattern(rf"exit\s+{_VERB}\s+{_MEM}\W*")
TABLE = _pattern(
    rf"{_PLEASE}(?:(?:show|list|open|get)(?: me)? )?(?:the |my )?"
    rf"(?:(?:{_TABLE} (?:of )?{_MEM}|{_MEM} {_TABLE})"
    r"(?:\W+([a-z](?:\s*(?:-|–|to)?\s*[a-z])?))?"
    r"|tom[-_ ]?(a-?[ij]|j-?r|s-?z|k-?q|r-?z)(?:\.json)?)\W*"
)
LIST_COMPACTIONS = _pattern(rf"list (?:\w+ ){{0,3}}{_COMPACTION} seeds?\W*")
LIST_SEEDS = _pattern(r"list (?:(?:all|my|the|saved|memory) ){0,3}seeds?\W*")
_SEARCHING = rf"{_PLEASE}(?:{_FIND}(?: [\w']+){{0,5}}? {_MEM}|{_MEM}(?: [\w']+){{0,5}}? {_FIND})"
FIND = _pattern(
    rf"{_PLEASE}(?:find|fnd|search|serch|srch) (?:the |my |that )?{_MEM}(?::| about | regarding )\s*(.{{1,300}})"
)
PERHAPS_FIND = _pattern(
    rf"(?:{_SEARCHING} (?:about|regarding|of|on|for|with|where|when|that|in which)"
    rf"|{_FIND} {_MEM}(?<!memory)|{_MEM} {_FIND}) (.{{1,300}})"
)
"""Also ordinary English, so it is a command only if it finds something."""
PERHAPS_FETCH = _pattern(rf"{_PLEASE}{_GET} (.{{1,300}}\.json)`?\W*")


class Save(msgspec.Struct, frozen=True, omit_defaults=True):
    first: int | None = None
    last: int | None = None
    category: str = ""
    name: str = ""


def parse_save(text: str) -> Save | None:
    """All that follows the numbers must be fields: "save memory 16 GB or more?" is a question."""
    if len(text) > 1000 or not (match := _SAVE.fullmatch(text)):
        return None
    rest = match[3].strip(" .!")
    fields = parse_fields(rest, spaced=not re.match(r"\s*[;,.]", match[3])) if rest.strip(";, ") else {}
    if fields is None or (rest.endswith("?") and not match[1] and len(fields) < 2):
        return None
    numbers = sorted(int(number) for number in match.groups()[:2] if number)
    return Save(numbers[0], numbers[-1], **fields) if numbers else Save(None, None, **fields)


def means_to_save(text: str) -> bool:
    """Also when it cannot be read: passed on, it would have the model claim to have saved something."""
    match = _SAVE.fullmatch(text)
    return bool(parse_save(text) or (match and re.search(rf"[;,]\s*{_CATEGORY}\b", match[3], re.IGNORECASE)))


def parse_fields(text: str, spaced: bool = True) -> dict[str, str] | None:
    """None unless the text starts with a field. `spaced` asks for a gap after each key."""
    pieces = [piece.strip() for piece in _DELIMITER.split(text)[:: _DELIMITER.groups + 1] if piece.strip()]
    matches = [
        match if (match := _FIELD.fullmatch(piece)) and (match["gap"] or not spaced) else None for piece in pieces
    ]
    if not matches or not matches[0]:
        path = _PATH.fullmatch(text.strip(" ;,.`"))
        plain = path and not text.endswith("?") and len(path[1].split()) + len(path[2].split()) <= 4
        return {"category": path[1].strip(), "name": path[2].strip()} if path and plain else None
    fields, key = {}, ""
    for piece, match in zip(pieces, matches, strict=True):
        if match:
            fields[key := _key(match)] = match["value"].strip()
        elif not re.fullmatch(r"(?:please|thanks?|thank you)\W*", piece, re.IGNORECASE):
            fields[key] += f", {piece}"
    if len(fields) == 1:  # "category a name b"
        [(key, value)] = fields.items()
        for split in _INNER_FIELD.finditer(value):
            if (other := _FIELD.fullmatch(value[split.end() :])) and _key(other) != key:
                fields = {key: value[: split.start()], _key(other): other["value"]}
                break
    return {key: value.strip(" \"'“”`") for key, value in fields.items()}


def _key(match: re.Match[str]) -> str:
    return "category" if match["category"] else "name"
