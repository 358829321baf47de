"""Words, sentences and token counts, in any script."""

import re
import threading
import unicodedata
from functools import lru_cache

import Stemmer

BYTES_PER_TOKEN = 4
STOP_WORDS = frozenset(
    """a about above after again all also am an and any are as at be because been before being below between both but
    by can could d did didn do does doesn doing don down during each few for from further had has hasn have haven
    having he her here hers herself him himself his how i if in into is isn it its itself just ll m me might more most
    must my myself no nor not now of off on once only or other our ours ourselves out over own re s same shall she
    should so some such t than that the their theirs them themselves then there these they this those through to too
    under until up us ve very was wasn we were weren what when where which while who whom whose why will with would
    wouldn you your yours yourself""".split()
)

_FAMILIES = """go went gone, buy bought, get got gotten, make made, take took taken, see saw seen, meet met,
    give gave given, find found, begin began begun, come came, become became, run ran, pay paid, build built,
    spend spent, keep kept, eat ate eaten, drink drank, drive drove driven, fly flew flown, write wrote written,
    speak spoke spoken, teach taught, think thought, bring brought, catch caught, sell sold, lose lost, feel felt,
    grow grew grown, break broke broken, choose chose chosen, draw drew drawn, hear heard, hold held, hide hid hidden,
    know knew known, lead led, ride rode, send sent, sing sang sung, sleep slept, steal stole stolen, swim swam,
    throw threw thrown, wear wore worn, forget forgot forgotten, child children kid kids, person people, woman women,
    man men, mouse mice, foot feet, tooth teeth, mother mom mum, father dad, favorite favourite, color colour"""
_IRREGULAR = {form: first for first, *forms in map(str.split, _FAMILIES.split(",")) for form in forms}
"""A question says "buy" where its answer said "bought", and a stemmer does not know that."""

_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\uf900-\ufaff"
_UNSPACED_RUN = re.compile(f"[{_UNSPACED}]+")
_IDEOGRAPH = re.compile("[\u3400-\u9fff]")
# Python does not count accents and Indic vowel signs as letters, so they are named.
_WORD = re.compile(r"[\w\u0300-\u036f\u0591-\u05c7\u064b-\u065f\u0900-\u0963\u0966-\u0eff]+(?:\+\+|#(?!\w))?")
_ACCENTS = re.compile("[\u0300-\u036f\u0591-\u05c7\u064b-\u065f]")
_BARE_LETTERS = str.maketrans({"ł": "l", "ø": "o", "đ": "d", "ı": "i", "æ": "ae", "œ": "oe", "+": "p", "#": "sharp"})
_IDENTIFIER_JOINT = re.compile(r"_+|(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})|(?<=\d)(?=[a-zA-Z]{2})")
_SENTENCE_END = re.compile(
    r"\n\s*|[。！？।]+\s*"
    r"|(?<!\b[A-Z])(?<!\b[DMS][rst])(?<!\bMrs)(?<!\bvs)(?<!\be\.g)(?<!\bi\.e)(?<!^\d)"
    r"(?<![.!?…])[.!?…]++[\"'”’)*]* +(?![a-z])\s*",
    re.MULTILINE,
)
_stemmer, _stemming = Stemmer.Stemmer("english", 0), threading.Lock()


def tokens(text: str) -> int:
    """An estimate. Counting bytes keeps it fair for scripts that take more tokens a character."""
    return -(-size(text) // BYTES_PER_TOKEN)


def size(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode(errors="replace"))


def squeeze(text: str) -> str:
    return " ".join(text.split())


def shorten(text: str, length: int) -> str:
    """One line of at most `length` characters."""
    line = squeeze(text[: length * 4])
    return line if len(line) <= length else line[: length - 1].rsplit(" ", 1)[0] + "…"


def clip(text: str, limit: int) -> str:
    """At most `limit` bytes, ending with a sentence if one ends in the second half."""
    if size(text) <= limit:
        return text
    head = text[:limit].encode(errors="replace")[: max(0, limit - 4)].decode(errors="ignore")
    whole = "".join(sentences(head)[:-1])
    return f"{(whole if len(whole) > len(head) / 2 else head).rstrip()} …"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def well_formed(text: str) -> str:
    """A file's name, or a string that JavaScript has cut, need not be valid Unicode."""
    return text.encode(errors="replace").decode()


def caseless(text: str) -> str:
    """An accented letter is one character when it is typed, but often two in a file name from macOS."""
    return unicodedata.normalize("NFC", text.casefold())


def fold(text: str) -> str:
    """Without case and accents."""
    if text.isascii():
        return text.lower()
    return unicodedata.normalize("NFC", _ACCENTS.sub("", unicodedata.normalize("NFKD", text.casefold())))


def words(text: str) -> list[str]:
    return _WORD.findall(text)


def terms(text: str) -> list[str]:
    """What keyword search matches: stems, the parts of identifiers, and pairs of unspaced characters."""
    return [term for word in words(text) for term in word_terms(word)]


@lru_cache(maxsize=50_000)
def word_terms(word: str) -> tuple[str, ...]:
    word = unicodedata.normalize("NFKC", word)
    found = [run[i : i + 2] for run in _UNSPACED_RUN.findall(word) for i in range(max(1, len(run) - 1))]
    found += _IDEOGRAPH.findall(word) if len(word) > 1 else []
    for rest in _UNSPACED_RUN.split(word):
        parts = [part for part in _IDENTIFIER_JOINT.split(rest) if part]
        for part in ["".join(parts), *parts] if len(parts) > 1 else parts:
            bare = "".join(words(fold(part).translate(_BARE_LETTERS)))[:40]
            if bare and bare not in STOP_WORDS:
                with _stemming:
                    found.append(_stemmer.stemWord(_IRREGULAR.get(bare, bare)))
    return tuple(found)


def sentences(text: str) -> list[str]:
    """Pieces that join up to the text again. A line end always ends one."""
    ends = [match.end() for match in _SENTENCE_END.finditer(text)]
    return [text[start:end] for start, end in zip([0, *ends], [*ends, len(text)], strict=True) if start < end]


def split(text: str, shortest: int, longest: int) -> list[str]:
    """Runs of whole sentences that join up to the text again, each as near `shortest` as the sentences allow.

    Only a sentence beyond `longest` is cut, between words if it has any.
    """
    pieces, piece = [], ""
    for sentence in sentences(text):
        cuts = [sentence]
        if len(sentence) > longest:
            cuts = re.findall(rf"(?s).{{1,{longest}}}(?:\s+|\Z)|.{{{longest}}}", sentence)
        for cut in cuts:
            if piece and len(piece) + len(cut) > longest:
                pieces.append(piece)
                piece = ""
            piece += cut
            if len(piece) >= shortest and len(squeeze(piece)) >= shortest:
                pieces.append(piece)
                piece = ""
    if pieces and len(pieces[-1]) + len(piece) <= longest:
        return [*pieces[:-1], pieces[-1] + piece]
    return [*pieces, piece] if piece else pieces
