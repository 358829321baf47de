"""Takes secrets out of text before it is stored or learned from."""

import re

REDACTED = "[secret]"

_KEYS = re.compile(
    r"""-----BEGIN[ A-Z]{0,20}PRIVATE\ KEY[ A-Z]{0,9}-----.*?(?:-----END[ A-Z]{0,40}-----|\Z)
    | \b(?: (?:sk|pk|rk)[-_](?=[\w-]{0,80}[\dA-Z])[\w-]{20,} | sk-[a-z]{20,} | (?:sk|rk)_(?:live|test)_\w{10,}
          | gh[pousr]_\w{20,} | github_pat_\w{20,} | glpat-[\w-]{20,}
          | (?:hf|npm|gsk|r8|dop_v1|shpat|whsec)_[A-Za-z0-9]{24,} | (?:xai|pplx|pypi)-[\w-]{32,}
          | (?:xox[abeprs]|xapp)-[\w-]{10,} | (?:AKIA|ASIA)[A-Z0-9]{16}\b | AIza[\w-]{30,} | ya29\.[\w-]{20,}
          | SG\.[\w-]{16,}\.[\w-]{16,} | eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]* | \d{8,10}:AA[\w-]{30,}
          | hooks\.slack\.com/services/[\w/]+ )""",
    re.VERBOSE | re.DOTALL,
)
_CREDENTIALS = re.compile(
    r"(://[^\s:/@]{0,80}:)[^\s/]{1,200}(?=@)"
    r"|(\b[Bb]earer )[\w.~+/-]{16,}=*|(Authorization\W{1,4}(?:Basic|Token) )[\w+/=]{8,}"
)
_NAME = r"pass(?:word|wd|phrase|code)|(?<![a-z])(?:pwd|pass)|secret(?:[_-]?key)?|token|(?:api|access|private)[_ -]?key"
_ASSIGNMENT = re.compile(
    rf"""(?P<name>{_NAME}) (?P<joint> \\?["']?\]?[ \t]*(?::\ ?str\ ?=|:=|=>|=(?!=)|:)[ \t]* | \ is:?\ )
    (?: (?P<quote>\\?["'`]) (?P<quoted>[^\n]{{1,500}}?) (?P=quote) | (?P<bare>[^\s"'`,;]{{1,500}}) )""".replace(
        "[_ -]", r"[_\ -]"
    ),
    re.VERBOSE | re.IGNORECASE,
)
_PLACEHOLDER = re.compile(r"[$%]\(?\{?[A-Za-z_]+\}?\)?s?|<.*>|\{.*\}|\[.*\]|[*.x]+|your[-_ ].*", re.IGNORECASE)
_CODE = re.compile(
    r"[A-Za-z_][\w.]*[(\[].*|[A-Za-z_]+(?:\.[A-Za-z_]+)+\)*|[{\[(]"
    r"|(?:none|null|nil|true|false|undefined|str|string|int|bytes|await|new|self)\)*:?",
    re.IGNORECASE,
)
_HINTS = ("pass", "pwd", "secret", "token", "key")


def redact(text: str) -> str:
    text = _KEYS.sub(REDACTED, text)
    text = _CREDENTIALS.sub(lambda match: (match[1] or match[2] or match[3]) + REDACTED, text)
    lower = text.lower()
    return _ASSIGNMENT.sub(_redact_assignment, text) if any(hint in lower for hint in _HINTS) else text


def _redact_assignment(match: re.Match[str]) -> str:
    group = "quoted" if match["quoted"] else "bare"
    value = match[group]
    if match.string[max(0, match.start() - 40) : match.start()].endswith(("?", "&")):
        value = value.split("&")[0]  # The rest of a URL is not part of it.
    if _PLACEHOLDER.fullmatch(value) or (group == "bare" and not _is_literal(value, match)):
        return match[0]
    return (
        match.string[match.start() : match.start(group)]
        + REDACTED
        + match[0][match.start(group) - match.start() :][len(value) :]
    )


def _is_literal(value: str, match: re.Match[str]) -> bool:
    """An unquoted value may as well be a variable, or the next word of a sentence."""
    word = value.rstrip(".!?):")
    if len(word) < 4 or _CODE.fullmatch(value):
        return False
    if not re.fullmatch(r"[A-Za-z][a-z_]*(?:-[a-z]+)?|[A-Z_]+", word):
        return not (word.isalpha() and any(hint in word.lower() for hint in _HINTS))
    if "is" in match["joint"] or any(hint in word.lower() for hint in _HINTS):
        return False
    ends_line = match.string[match.end() : match.end() + 1] in ("", "\n", "\r")
    return match["joint"] == "=" or (ends_line and "_" not in word and match["name"].lower() != "token")
