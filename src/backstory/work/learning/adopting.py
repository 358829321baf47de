"""Takes in a dsh-memories or Codex memory folder."""

import re
from collections.abc import Iterator
from pathlib import Path

from backstory.base.errors import BackstoryError
from backstory.base.files import MAX_FILE_BYTES, decode, digest, file_key, read_bytes, walk
from backstory.base.history import Action
from backstory.base.secrets import redact
from backstory.base.text import squeeze
from backstory.kinds import findings
from backstory.kinds.findings import Finding
from backstory.kinds.learned import Learned
from backstory.kinds.learned_pages import SUMMARY

_INDEX = re.compile(r"^#+ *What['’]s in Memory", re.IGNORECASE | re.MULTILINE)


def adopt(learned: Learned, folder: Path, action: Action) -> int:
    """Every file is copied, less its secrets, and the lines of the summary become items that never fade."""
    if not (folder := folder.resolve()).is_dir():
        raise BackstoryError(f"{folder} is not a folder.")
    if learned.folder.path.is_relative_to(folder) or folder.is_relative_to(learned.folder.path):
        raise BackstoryError(f"{folder} is Backstory's own, so there is nothing to import.")
    files = [path for path in map(Path, walk(folder)) if path.is_file() and not path.is_symlink()]
    if sum(path.stat().st_size for path in files) > MAX_FILE_BYTES:
        raise BackstoryError(f"{folder} is larger than the limit of {MAX_FILE_BYTES // 2**20} MB for a memory folder.")
    target = learned.imported / f"{file_key(folder.parent.name.lstrip('.'))[:30]}-{digest(str(folder), size=2)}"
    contents = {target / path.relative_to(folder): _cleaned(path) for path in files}
    with learned.home.change(action) as change:
        changed = {path: content for path, content in contents.items() if content != read_bytes(path)}
        for path, content in changed.items():
            change.write(path, content)
            if path.parent == target and path.name.lower() == SUMMARY:
                name, now = path.relative_to(learned.folder.path).as_posix(), findings.now()
                log = learned.folder.decisions
                others = [r for r in findings.read(log) if not isinstance(r, Finding) or r.file != name]
                lines = [
                    Finding(
                        text=line, kind="imported", date=now, learned=now, file=name, title=name, order=(0, -number)
                    )
                    for number, line in enumerate(_lines(content.decode()))
                ]
                change.write(log, findings.encode([*others, *lines]), by_line=True)
    return len(changed)


def _cleaned(path: Path) -> bytes:
    data = path.read_bytes()
    if path.suffix.lower() == ".md":
        return redact(decode(data)).encode()
    return data if b"\0" in data or (text := decode(data)) == redact(text) else redact(text).encode()


def _lines(summary: str) -> Iterator[str]:
    """The profile, the preferences and the tips. What follows them only points into the other files."""
    text = re.sub(r"(?m)^(?:v\d+[^\S\n]*|#+\s.*)$", "", _INDEX.split(summary)[0])
    return filter(None, map(squeeze, re.split(r"(?m)^\s*[-*] |\n\s*\n", text)))
