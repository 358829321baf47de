"""Takes secrets out of text before it is stored or learned from."""

import re

REDACTED = "[secret]"

_KEYS = re.compile(
    r"""-----BEGIN[ A-Z]{0,20}PRIVATE\ KEY[ A-Z]{0,9}-----
        (?: (?:(?!-----).){0,20000}-----END[ A-Z]{0,40}----- | (?:(?:\s|\\n)++[\w+/=]{20,}+)+ )
    | \b(?: (?:sk|pk|rk)[-_](?=[\w-]{0,80}[\dA-Z])[\w-]{20,} | sk-[a-z]{20,} | (?:sk|rk)_(?:live|test)_\w{10,}
          | gh[pousr]_\w{20,} | github_pat_\w{20,} | glpat-[\w-]{20,}
          | (?:hf|npm|gsk|r8|dop_v1|shpat|whsec)_[A-Za-z0-9]{24,} | (?:xai|pplx|pypi)-[\w-]{32,}
          | (?:xox[abeprs]|xapp)-[\w-]{10,} | (?:AKIA|ASIA)[A-Z0-9]{16}\b | AIza[\w-]{30,} | ya29\.[\w-]{20,}
          | SG\.[\w-]{16,}\.[\w-]{16,} | eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]* | \d{8,10}:AA[\w-]{30,}
          | hooks\.slack\.com/services/[\w/]+ )""",
    re.VERBOSE | re.DOTALL,
)
# In each of these, the one group is what precedes the secret.
_CREDENTIALS = re.compile(
    r"""(://[^\s:/@]{0,80}:) [^\s/]{1,200}(?=@)
    | (\b[Bb]earer\ ) [\w.~+/-]{16,}=*
    | (Authorization\W{1,4}(?:Basic|Token)\ ) [\w+/=]{8,}
    | (\b(?:mysql|mariadb)\w*\ [^\n]{0,80}?\ -p) \S{4,}
    | (\bcurl\ [^\n]{0,200}?(?:-u|--user)\ ["']?[^\s:]{1,80}:) [^\s"'$]{4,}
    | ((?i:key|sig|signature)=) (?=[\w+/%-]{0,80}\d)(?=[\w+/%-]{0,80}[A-Za-z])[\w+/%-]{16,}+=*(?![.(])""",
    re.VERBOSE,
)
_ASSIGNMENT = re.compile(
    r"""(?P<name> (?P<password> pass(?:word|wd|phrase|code) | api[_\ -]?key )
        | secret(?:[_-]?key)? | token | (?:access|private)[_\ -]?key | (?:(?<=_)|\b(?=\w+["']?\ ?=))(?:pwd|pass) )
    (?P<joint> \\?["']?\]?\**[ \t]*(?::\ ?str\ ?=|:=|=>|=(?!=)|:)\**[ \t]*
        | ["'],\ ?(?=["']) | >(?=[^<\s]{1,200}</) | (?(password)\ (?:is:?\ )?|(?!)) )
    (?: (?P<quote>\\?["'`]) (?P<quoted>[^\n]{1,500}?) (?P=quote) | (?P<bare>[^\s"'`,;<]{1,500}) )""",
    re.VERBOSE | re.IGNORECASE,
)
_PLACEHOLDER = re.compile(r"[$%]\(?\{?[A-Za-z_]+\}?\)?s?|<.*>|\{.*\}|\[.*\]|[*.x]+|your[-_ ].*", re.IGNORECASE)
_CODE = re.compile(
    r"[A-Za-z_][\w.]*[(\[].*|[A-Za-z_]\w*(?:\.[A-Za-z_]\w*)+\)*|[{\[(]|\d+\.\d+"
    r"|(?:none|null|nil|true|false|undefined|str|string|int|bytes|await|new|self)\)*:?",
    re.IGNORECASE,
)
_WORD = re.compile(r"[A-Za-z][a-z_]*(?:-[a-z]+)*|[A-Z_]+")
_HINTS = ("pass", "pwd", "secret", "token", "key")


def redact(text: str) -> str:
    text = _KEYS.sub(REDACTED, text)
    text = _CREDENTIALS.sub(lambda match: match[match.lastindex or 0] + REDACTED, text)
    return _ASSIGNMENT.sub(_redact_assignment, text) if _names_a_secret(text) else text


def _names_a_secret(text: str) -> bool:
    lower = text.lower()
    return any(hint in lower for hint in _HINTS)


def _redact_assignment(match: re.Match[str]) -> str:
    group = "quoted" if match["quoted"] else "bare"
    value, before = match[group], match.string[max(0, match.start() - 40) : match.start()]
    if re.search(r"[?&]\w*\Z", before):
        value = value.split("&")[0]  # The rest of a URL is not part of it.
    if _PLACEHOLDER.fullmatch(value) or not _is_literal(value, match, before):
        return match[0]
    start = match.start(group) - match.start()
    return match[0][:start] + REDACTED + match[0][start + len(value) :]


def _is_literal(value: str, match: re.Match[str], before: str) -> bool:
    """An unquoted value may as well be a variable, or the next word of a sentence."""
    joint, word = match["joint"], value.rstrip(".!?):")
    if "," in joint:  # define('PASSWORD', 'x'), but no list of field names
        return bool(re.search(r"\(['\"]\w*\Z", before)) and not _WORD.fullmatch(word)
    if match["quoted"] or joint == ">" or (joint == " " and before.endswith("--") and not _WORD.fullmatch(word)):
        return True
    if joint == " " or len(word) < (4 if match["password"] else 6) or _CODE.fullmatch(value):
        return False
    if _names_a_secret(word) and not re.search(r"\d", word):
        return False
    if not _WORD.fullmatch(word):
        return True
    ends_line = match.string[match.end() : match.end() + 1] in ("", "\n", "\r")
    is_prose = "is" in joint or "_" in word or not (match["password"] or before.endswith("_"))
    return joint == "=" or (ends_line and not is_prose)
