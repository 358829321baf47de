"""LM Studio's home folder, and the two things that setup puts there: the plugin and the MCP entry."""

import contextlib
import json
import re
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from backstory.base.errors import BackstoryError
from backstory.base.files import expanded, read_bytes, read_text, replace_files, walk
from backstory.doors.setup.launch import Launch

PLUGIN = Path(__file__).parents[2] / "lmstudio_plugin"
NAME = "backstory"
INSTALL_SECONDS = 600


def plugin_files(launch: Launch) -> dict[str, bytes]:
    paths = [*map(Path, walk(PLUGIN / "src")), *(PLUGIN / f"{n}.json" for n in ("manifest", "package", "tsconfig"))]
    files = {path.relative_to(PLUGIN).as_posix(): path.read_bytes() for path in paths}
    return files | {"src/installation.json": json.dumps(launch.for_plugin, indent=2).encode()}


@dataclass(frozen=True)
class LMStudio:
    home: Path

    @classmethod
    def find(cls) -> Self:
        """In the order in which the app looks."""
        pointer, old = Path.home() / ".lmstudio-home-pointer", Path.home() / ".cache" / "lm-studio"
        if pointer.is_file() and (moved := read_text(pointer).strip()):
            return cls(expanded(moved))
        return cls(old if old.is_dir() else Path.home() / ".lmstudio")

    @property
    def server_url(self) -> str:
        port = 1234
        with contextlib.suppress(OSError, ValueError, LookupError, TypeError):
            port = int(json.loads(read_text(self.home / ".internal" / "http-server-config.json"))["port"])
        return f"http://127.0.0.1:{port}/v1"

    @property
    def plugin(self) -> Path:
        return self.home / "extensions" / "plugins" / NAME / NAME

    def has_plugin(self, files: dict[str, bytes]) -> bool:
        """The app fetches packages and builds after it has copied, so the sources alone may be a failed install."""
        sources = (name for name in files if name.startswith("src/"))
        built = (self.plugin / ".lmstudio" / "production.js").exists()
        return built and all(read_bytes(self.plugin / name) == files[name] for name in sources)

    def install_plugin(self, files: dict[str, bytes]) -> None:
        lms = shutil.which("lms", path=self.home / "bin") or shutil.which("lms")
        if not lms:
            raise BackstoryError(f"There is no `lms` in {self.home / 'bin'}. LM Studio puts it there when it starts.")
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            replace_files({Path(folder, name): content for name, content in files.items()})
            try:
                subprocess.run(
                    [lms, "dev", "--install", "--yes"],
                    cwd=folder,
                    stdin=subprocess.DEVNULL,
                    capture_output=True,
                    encoding="utf-8",
                    errors="replace",
                    timeout=INSTALL_SECONDS,
                    check=True,
                )
            except subprocess.CalledProcessError as error:
                said = (error.stderr.strip() or error.stdout.strip())[-600:]
                raise BackstoryError(f"LM Studio must be running and online for this. `lms` said: {said}") from error
            except subprocess.TimeoutExpired as error:
                raise BackstoryError(f"`lms` did not finish in {INSTALL_SECONDS // 60} minutes.") from error

    def remove_plugin(self) -> None:
        shutil.rmtree(self.plugin)
        with contextlib.suppress(OSError):
            self.plugin.parent.rmdir()

    @property
    def mcp_file(self) -> Path:
        return self.home / "mcp.json"

    def _read_mcp(self) -> tuple[str, dict[str, Any]]:
        text = read_text(self.mcp_file) if self.mcp_file.exists() else ""
        try:
            document = json.loads(text) if text.strip() else {}
        except json.JSONDecodeError as error:
            raise BackstoryError(f"{self.mcp_file} is not valid JSON, and was left as it is: {error}.") from error
        if not isinstance(document, dict) or not isinstance(document.setdefault("mcpServers", {}), dict):
            raise BackstoryError(
                f'{self.mcp_file} is not of the form {{"mcpServers": {{...}}}}, and was left as it is.'
            )
        return text, document

    def mcp_entry(self) -> dict[str, Any]:
        entry = self._read_mcp()[1]["mcpServers"].get(NAME)
        return entry if isinstance(entry, dict) else {}

    def set_mcp_entry(self, entry: dict[str, Any] | None) -> None:
        """Not through the undo history, which would keep a copy of the other servers' keys."""
        text, document = self._read_mcp()
        if entry:
            document["mcpServers"][NAME] = entry
        else:
            document["mcpServers"].pop(NAME, None)
        indent = match[0] if (match := re.search(r"^[ \t]+(?=\")", text, re.MULTILINE)) else "  "
        written = json.dumps(document, indent=indent, ensure_ascii=False) + "\n"
        line_end = "\r\n" if b"\r" in (read_bytes(self.mcp_file) or b"") else "\n"
        replace_files({self.mcp_file: written.replace("\n", line_end).encode(errors="backslashreplace")})
