"""The names and the text that we give to notes and skills."""

import re
import unicodedata

from backstory.base.errors import BackstoryError
from backstory.base.files import RESERVED_NAME
from backstory.base.text import fold
from backstory.kinds import frontmatter
from backstory.kinds.frontmatter import Fields, Value, split_tags
from backstory.kinds.seeds import saved_now

MAX_TITLE, MAX_NAME, MAX_DESCRIPTION = 500, 64, 1024


def slug(title: str) -> str:
    """A file name that is legal everywhere. Unlike titles, slugs can collide."""
    bare = re.sub(r"[\s_-]+", "-", re.sub(r"[^\w\s-]", "", fold(title)))
    name = bare.encode()[:80].decode(errors="ignore").strip("-") or "note"
    return f"{name}-note" if RESERVED_NAME.fullmatch(name) else name


def skill_name(typed: str) -> str:
    """Only spelling is tidied. Dropping signs would give `C++` and `C#` one folder."""
    name = re.sub(r"[\s_.-]+", "-", unicodedata.normalize("NFKC", typed).lower()).strip("-")
    fits = len(name) <= MAX_NAME and len(name.encode(errors="replace")) < 255
    if not (fits and name.replace("-", "").isalnum()) or RESERVED_NAME.fullmatch(name):
        example = slug(typed)[:MAX_NAME].strip("-")
        raise BackstoryError(f"A skill's name has 1 to {MAX_NAME} letters, digits and hyphens. Try “{example}”.")
    return name


def note(old: str, title: str, body: str, tags: Value | None, description: str) -> str:
    """In the form that Playbook writes. What is not given stays as it was in `old`."""
    fields, body = _merged(old, body)
    values: dict[str, Value] = {"title": title}
    if tags is not None or "tags" not in fields.blocks:
        values["tags"] = split_tags(tags or ())
    if description:
        values["description"] = description
    return frontmatter.join(_dated(fields.having(values)), body)


def skill(old: str, name: str, body: str, tags: Value | None, description: str) -> str:
    fields, body = _merged(old, body)
    if not (description := description.strip() or fields.text("description")):
        raise BackstoryError("A skill needs a description: what it does and when to use it.")
    return frontmatter.join(_skill_fields(fields, name, description, tags), body)


def revised(text: str, skill_folder: str | None) -> str:
    """An edited file. A note that kept no time of its last change does not gain one."""
    fields, body = frontmatter.split(text)
    if skill_folder is None:
        return frontmatter.join(fields.having({"updated": saved_now()}), body) if "updated" in fields.blocks else text
    if not (description := fields.text("description")) or fields.text("name") not in ("", skill_folder):
        raise BackstoryError(f"A skill starts with front matter that has a description and the name {skill_folder}.")
    return frontmatter.join(_skill_fields(fields, skill_folder, description, None), body)


def replaced_once(text: str, old: str, new: str) -> str:
    if not (old := plain(old)):
        raise BackstoryError("The text to replace is empty. Give a passage that occurs exactly once.")
    count = text.count(old)
    if count == 1 and text.find(old) != text.rfind(old):  # The two overlap.
        count = 2
    if count != 1:
        advice = "Include more of the text around it" if count else "Read the item and copy the passage exactly"
        raise BackstoryError(f"The text to replace occurs {count} times, but must occur exactly once. {advice}.")
    return text.replace(old, plain(new))


def plain(text: str) -> str:
    return text.replace("\r\n", "\n")


def _merged(old: str, body: str) -> tuple[Fields, str]:
    """Models often send back a header that they have read, and a file must not end up with two."""
    kept, (sent, body) = frontmatter.split(old)[0], frontmatter.split(body)
    sent = sent.without(*{"created", "metadata"} & kept.blocks.keys())
    return Fields(kept.blocks | sent.blocks), "\n" + body.strip("\n") + "\n"


def _skill_fields(fields: Fields, name: str, description: str, tags: Value | None) -> Fields:
    """The Agent Skills format has no place for times and tags but `metadata`, which holds only strings."""
    if len(description) > MAX_DESCRIPTION:
        raise BackstoryError(f"A skill's description may have {MAX_DESCRIPTION:,} characters. Put more in its body.")
    moved = {"created": fields.text("created"), "tags": ", ".join(split_tags(tags or fields.names("tags")))}
    metadata = _dated(fields.inner("metadata").having({key: value for key, value in moved.items() if value}))
    ours: dict[str, Value | Fields] = {"name": name, "description": description, "metadata": metadata}
    return fields.without("created", "updated", "tags").having(ours)


def _dated(fields: Fields) -> Fields:
    now = saved_now()
    return fields.having({"updated": now} if "created" in fields.blocks else {"created": now, "updated": now})
