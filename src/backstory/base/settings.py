"""Settings: `config.toml`, overridden by `BACKSTORY_<NAME>`, overridden by arguments."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta

from backstory.base.errors import BackstoryError
from backstory.base.files import read_text

Names = tuple[str, ...]
Count = Annotated[int, Meta(ge=0)]
Positive = Annotated[int, Meta(ge=1)]

USUAL_SERVERS = tuple(f"http://127.0.0.1:{port}/v1" for port in (1234, 11434, 8080, 9931))
PERSONAL = {"memories_dir", "note_dirs", "compact_dir", "follow"}
"""Settings that name one person's folders, which a profile must not inherit."""


class Settings(msgspec.Struct, frozen=True, kw_only=True):
    # Server
    upstream: str = ""
    """The model server, as in `http://127.0.0.1:1234/v1`. Empty: the first of `discover` that answers."""
    upstream_key: str = ""
    """The model server's API key. Empty: each client's own is passed on."""
    discover: Names = USUAL_SERVERS
    """Where to look for a model server: LM Studio, Ollama and llama-server's two usual ports."""
    host: str = "127.0.0.1"
    """The address to listen on. Any but loopback needs `token`."""
    port: Annotated[int, Meta(ge=0, le=65535)] = 1235
    """The port to listen on."""
    token: str = ""
    """If set, clients must send it as their API key, and the page asks for it as the password."""
    allowed_hosts: Names = ()
    """Host names besides `localhost` under which the server may be reached, such as `host.docker.internal`."""
    allowed_origins: Names = ()
    """Web pages that may call the server, such as `http://localhost:3000`."""
    context_tokens: Count = 0
    """The model's context. 0: ask the server, and assume 4,096 if it does not say."""

    # What chats are given
    auto_inject: bool = True
    """False: add nothing to a prompt that the user did not ask for."""
    inject_facts: bool = True
    """Give facts to every chat."""
    inject_excerpts: bool = True
    """Add relevant excerpts to each turn."""
    recall_tokens: Count = 500
    """The most that one turn's excerpts may take."""
    recall_kinds: Names = ("chat", "fact", "learned")
    """What excerpts are drawn from. Add `note`, `skill` or `seed` to have those recalled unasked."""
    record: bool = True
    """False: pause all archiving."""
    character_spaces: bool = True
    """Give a chat whose system prompt sets up a character or a story a space of its own."""

    # Search
    embedder: str = "Xenova/all-MiniLM-L6-v2"
    """A Hugging Face repository or a folder with an ONNX model, a model at `embedder_url`, or `none`."""
    embedder_url: str = ""
    """A server with `/v1/embeddings`, as in `http://127.0.0.1:1234/v1`."""
    embedder_key: str = ""
    """Its API key. Empty: `upstream_key` if it is the model server, and otherwise none."""
    embedder_prefixes: Names = ()
    """What the model expects before a question and before a passage. Known for nomic, E5 and EmbeddingGemma."""
    max_results: Positive = 5
    """The most results that the `recall` tool gives."""
    min_score: Annotated[int, Meta(ge=0, le=100)] = 60
    """The lowest score that a search result may have."""
    disabled_tools: Names = ()
    """Tools that models are not offered."""

    # Folders
    memories_dir: str = "memories"
    """Facts and saved exchanges. Like all folders, relative to the home folder; `~` is expanded."""
    note_dirs: Names = ("notes",)
    """Notes and skills. The first folder is written to; the others are only read."""
    follow: Names = ()
    """Other programs' chat folders, imported as they change."""

    # Saved exchanges
    number_replies: bool = False
    """End each plain-text reply with its number."""
    summarize_seeds: bool = False
    """Inject a saved file's summary instead of its text."""
    describe_seeds: bool = False
    """Have the model write keywords and summaries for the table of memories when it is idle."""

    # Compaction
    compact_trigger: Annotated[str, Meta(min_length=1)] = "/compact"
    """What starts a compaction."""
    compact_dir: str = "compactions"
    """Where transcripts and summaries are written."""
    timezone: str = ""
    """An IANA name such as `Europe/Paris`, for the times in transcripts. Empty: this computer's."""
    summarize: bool = True
    """False: compact without a summary, and so without a model call."""
    summary_prompt: str = ""
    """Your own instruction for summaries. `/memories prompt` sets one for a single chat."""
    summary_chunk_tokens: Annotated[int, Meta(ge=200)] = 4000
    """The most chat text in one summary call. Less is sent if the context is smaller."""
    summary_output_tokens: Annotated[int, Meta(ge=32)] = 1024
    """The longest summary. It is also kept within an eighth of the context."""
    auto_compact: bool = True
    """Compact when a prompt nears the context."""
    keep_first_turns: Count = 1
    """Turns at the start of a compacted chat that stay verbatim, if they fit."""
    keep_last_turns: Count = 4
    """Turns at the end of a compacted chat that stay verbatim, if they fit."""

    # Learning
    learn: bool = True
    """Learn from chats in the background."""
    use_learned: bool = True
    """Give what was learned to chats."""
    idle_minutes: Annotated[float, Meta(ge=0)] = 10
    """How long a chat must rest before it is learned from."""
    chats_per_pass: Positive = 8
    """Chats that are read before their items are merged."""
    max_age_days: Count = 0
    """Leave out chats older than this. 0: no limit."""
    items_per_merge: Positive = 12
    """The most items in one merge call."""
    unused_days: Count = 30
    """Days after which an unused item leaves the summary. 0: never."""
    extract_model: str = ""
    """The model that extracts. Empty: the loaded one."""
    extract_url: str = ""
    """Its server. Empty: `upstream`."""
    extract_effort: str = ""
    """Its `reasoning_effort`."""
    consolidation_model: str = ""
    """The model that merges. Empty: the loaded one."""
    consolidation_url: str = ""
    """Its server. Empty: `upstream`."""
    consolidation_effort: str = ""
    """Its `reasoning_effort`."""
    knowledge_dirs: Names = ()
    """Folders whose content, when a tool reads it, is never learned."""
    excluded_paths: Names = ()
    """A chat that touches one of these paths is not learned from."""

    @property
    def recalls(self) -> bool:
        return self.auto_inject and self.inject_excerpts


def base_url(url: str) -> str:
    """A server's address as people type it, completed to the form `http://127.0.0.1:1234/v1`."""
    url = (url if "://" in url else f"http://{url}").rstrip("/")
    return url if url.count("/") > 2 else f"{url}/v1"


def load_settings(
    values: Mapping[str, Any], origin: str, overrides: Mapping[str, Any], inherited: Settings | None
) -> Settings:
    """`values` are a file's. A profile has `inherited` settings, which hold the environment and the overrides."""
    if inherited:
        shared = {name: value for name, value in msgspec.structs.asdict(inherited).items() if name not in PERSONAL}
        return parse_settings({**shared, **values}, origin)
    parse_settings(values, origin)
    variables = {name: os.environ.get(f"BACKSTORY_{name.upper()}") for name in Settings.__struct_fields__}
    layers = (values, variables, overrides)
    given = {name: value for layer in layers for name, value in layer.items() if value is not None}
    return parse_settings(given, "a flag or BACKSTORY_ variable")


def parse_settings(values: Mapping[str, Any], origin: str) -> Settings:
    defaults = msgspec.structs.asdict(Settings())
    for name in values.keys() - defaults.keys():
        from difflib import get_close_matches

        hint = "".join(f" Did you mean {match}?" for match in get_close_matches(name, defaults, n=1))
        raise BackstoryError(f"Unknown setting {name!r} in {origin}.{hint}")
    try:
        spelt = {name: _as_typed(value, defaults[name]) for name, value in values.items()}
        return msgspec.convert(spelt, Settings, strict=False)
    except msgspec.DecodeError as error:
        raise BackstoryError(f"Bad setting in {origin}: {str(error).replace('$.', '')}.") from error


def _as_typed(value: Any, default: Any) -> Any:
    """Lists and switches as people type them in a variable."""
    if isinstance(value, str) and isinstance(default, tuple):
        if value.startswith("["):
            return msgspec.json.decode(value)
        return [part.strip() for part in re.split(r"[,;]|:(?=~|/[^/])", value) if part.strip()]
    if isinstance(value, str) and isinstance(default, bool):
        return {"on": True, "yes": True, "off": False, "no": False}.get(value.lower(), value)
    return value


def settings_in(file: Path) -> dict[str, Any]:
    if not file.exists():
        return {}
    import tomllib

    try:
        return {name.lower().replace("-", "_"): value for name, value in tomllib.loads(read_text(file)).items()}
    except tomllib.TOMLDecodeError as error:
        raise BackstoryError(f"{file} is not valid TOML: {error}.") from error
