"""Stands in for LM Studio: its home folder, its `lms` command, and the protocol that it speaks with a plugin."""

import itertools
import json
import os
import queue
import subprocess
import sys
import threading
from pathlib import Path

LMS = """\
import json, pathlib, shutil, sys
home = pathlib.Path(__file__).parents[1]
assert sys.argv[1:] == ["dev", "--install", "--yes"]
if (home / "closed").exists():
    sys.exit("Failed to connect to LM Studio")
manifest = json.loads(pathlib.Path("manifest.json").read_bytes())
plugin = home / "extensions" / "plugins" / manifest["owner"] / manifest["name"]
shutil.copytree(".", plugin, dirs_exist_ok=True)
(plugin / ".lmstudio").mkdir(exist_ok=True)
(plugin / ".lmstudio" / "production.js").touch()
"""

ENTRY = """\
import { LMStudioClient } from "@lmstudio/sdk";
import { main } from "../src/index";

const baseUrl = process.env.LMS_PLUGIN_BASE_URL;
const client = new LMStudioClient({ baseUrl, clientIdentifier: "plugin", clientPasskey: "key" });
const host = client.plugins.getSelfRegistrationHost();
const context = {};
for (const hook of ["ConfigSchematics", "Generator", "ToolsProvider"]) {
  context[`with${hook}`] = value => (host[`set${hook}`](value), context);
}
main(context).then(() => host.initCompleted());
"""


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content), encoding="utf-8")
    return path


def move_in(user, monkeypatch):
    """Makes a scratch folder the user's home."""
    user.mkdir()
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(user))
    for name in ("DSH_HOME", "CODEX_HOME", "CLAUDE_CONFIG_DIR"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("BACKSTORY_EMBEDDER", "none")  # Its files are in the real home.
    return user


def install_app(home, port):
    script = write(home / "bin" / "lms.py", LMS)
    if os.name == "nt":
        # A batch file is not read as UTF-8, so it cannot spell out its own folder.
        write(home / "bin" / "lms.bat", f'@"{sys.executable}" "%~dp0{script.name}" %*')
    else:
        write(home / "bin" / "lms", f'#!/bin/sh\nexec "{sys.executable}" "{script}" "$@"\n').chmod(0o755)
    write(home / ".internal" / "http-server-config.json", {"port": port})
    return home


def text(content):
    return {"type": "text", "text": content}


def conversation(name, *texts):
    """A chat's file, in which the user and the assistant speak in turn."""
    versions = [
        {"type": "multiStep", "role": "assistant", "steps": [{"type": "contentBlock", "content": [text(said)]}]}
        if position % 2
        else {"type": "singleStep", "role": "user", "content": [text(said)]}
        for position, said in enumerate(texts)
    ]
    messages = [{"versions": [version], "currentlySelected": 0} for version in versions]
    return {"name": name, "createdAt": 1780000000000, "messages": messages}


class Host:
    """Builds the installed plugin as the app does, and runs it."""

    def __init__(self, home, packages, format="cjs"):
        self.home, self.fields = home, {}
        plugin = home / "extensions" / "plugins" / "backstory" / "backstory"
        built = packages / f"{os.urandom(4).hex()}.{'mjs' if format == 'esm' else 'cjs'}"
        entry = write(plugin / ".lmstudio" / "entry.ts", ENTRY)
        options = {"entryPoints": [str(entry)], "outfile": str(built), "format": format, "bundle": True}
        options |= {"platform": "node", "target": "node18.16.0", "packages": "external"}
        subprocess.run(["node", "-e", f"require('esbuild').buildSync({json.dumps(options)})"], cwd=packages, check=True)
        relay = ["node", Path(__file__).with_suffix(".cjs"), built]
        self._process = subprocess.Popen(relay, stdin=subprocess.PIPE, stdout=subprocess.PIPE, encoding="utf-8")
        self._channels, self._received, self.ids = {}, queue.Queue(), map(str, itertools.count())
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()
        assert self.receive() == "ready"

    def close(self):
        self._process.stdin.close()
        self._reader.join()
        self._process.stdout.close()
        self._process.wait()

    def _read(self):
        for packet in map(json.loads, self._process.stdout):
            match packet:
                case {"type": "channelCreate", "endpoint": endpoint, "channelId": id}:
                    self._channels[endpoint] = id
                case {"type": "channelSend", "message": message}:
                    self._received.put(message)
                case {"type": "rpcCall", "endpoint": "getLocalFileAbsolutePath", "parameter": {"fileName": name}}:
                    self._answer(packet, result={"path": str(self.home / "user-files" / name)})
                case {"type": "rpcCall", "endpoint": "setConfigSchematics", "parameter": {"schematics": schematics}}:
                    self.fields = {field["fullKey"]: field for field in schematics["fields"]}
                    self._answer(packet)
                case {"type": "rpcCall", "endpoint": "pluginInitCompleted"}:
                    self._answer(packet)
                    self._received.put("ready")
                case _:
                    self._received.put(packet)  # Such as the SDK's complaint about a packet of ours.
        self._received.put("the plugin has crashed")

    def _answer(self, call, **result):
        self._write(path=call["path"], type="rpcResult", callId=call["callId"], **result)

    def _write(self, **packet):
        print(json.dumps(packet), file=self._process.stdin, flush=True)

    def send(self, endpoint, **message):
        self._write(path="/plugins", type="channelSend", channelId=self._channels[endpoint], message=message)

    def receive(self):
        return self._received.get(timeout=60)

    def until(self, *types):
        events = [self.receive()]
        while events[-1]["type"] not in types:
            events.append(self.receive())
        return events


class Chat:
    """A chat in the app. Keywords are the fields in its sidebar."""

    def __init__(self, host, id="1780000000000", **settings):
        self.host, self.id, self.settings = host, id, settings
        self.history, self.events = [], []

    def _about(self):
        return {
            "pluginConfig": {"fields": [{"key": key, "value": value} for key, value in self.settings.items()]},
            "globalPluginConfig": {"fields": []},
            "workingDirectoryPath": self.id and str(self.host.home / "working-directories" / self.id),
        }

    def begin(self, said, *files):
        self.history.append({"role": "user", "content": [text(said), *files]})
        self._session = next(self.host.ids)
        self.host.send("setToolsProvider", type="initSession", sessionId=self._session, **self._about())
        self.tools = self.host.receive()["toolDefinitions"]
        self._generate()

    def _generate(self):
        self._task = next(self.host.ids)
        request = {"taskId": self._task, "input": {"messages": self.history}, "toolDefinitions": self.tools}
        self.host.send("setGenerator", type="generate", **request, **self._about())

    def stop(self):
        self.host.send("setGenerator", type="abort", taskId=self._task)

    def say(self, said, *files):
        """Runs the tools that the model calls. Gives the answer, or the error that the chat shows."""
        self.begin(said, *files)
        while True:
            self.events = self.host.until("complete", "aborted", "error")
            if error := self.events[-1].get("error"):
                return f"Error: {error['title']}"
            requests = [event["toolCallRequest"] for event in self.events if "toolCallRequest" in event]
            calls = [{"type": "toolCallRequest", "toolCallRequest": request} for request in requests]
            everything = "".join(event["content"] for event in self.events if event["type"] == "fragmentGenerated")
            self.history.append({"role": "assistant", "content": [text(everything), *calls]})
            if not calls:
                return "".join(self.fragments("none"))
            self.history.append({"role": "tool", "content": [self._call(request) for request in requests]})
            self._generate()

    def fragments(self, kind):
        return [event["content"] for event in self.events if event.get("opts", {}).get("reasoningType") == kind]

    def _call(self, request):
        call = {"callId": next(self.host.ids), "toolName": request["name"], "parameters": request["arguments"]}
        self.host.send("setToolsProvider", type="callTool", sessionId=self._session, **call)
        result = self.host.until("toolCallComplete", "toolCallError")[-1]["result"]
        return {"type": "toolCallResult", "content": json.dumps(result), "toolCallId": request["id"]}
