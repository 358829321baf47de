"""Both MCP transports, driven by the official client and by the Inspector."""

import json
import os
import shutil
import subprocess
import sys

import anyio
import httpx2 as httpx
import pytest
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client

from backstory.base.model import client_options

STDIO = [sys.executable, "-m", "backstory", "mcp"]
INSPECTOR = ["@modelcontextprotocol/inspector@2.19.0", "node@24"]
"""It needs a newer Node.js than many systems have, so one comes with it."""


def stdio(**variables):
    return StdioServerParameters(command=STDIO[0], args=STDIO[1:], env={**os.environ, **variables})


async def text_of(client, name, /, fails=False, **arguments):
    result = await client.call_tool(name, arguments)
    assert result.is_error == fails, result.content
    return result.content[0].text


@pytest.mark.parametrize(("transport", "mode"), [("stdio", "legacy"), ("http", "legacy"), ("http", "auto")])
def test_the_official_client_lists_and_calls_the_tools(url, transport, mode):
    async def talk():
        server = stdio(PYTHONIOENCODING="cp1252", PYTHONUTF8="0") if transport == "stdio" else f"{url}/mcp"
        async with Client(server, mode=mode) as client:
            tools = (await client.list_tools()).tools
            listed = json.dumps([tool.model_dump(by_alias=True, exclude_none=True) for tool in tools])
            assert len(listed) <= 4000
            assert not any(word in listed for word in ("$ref", "maxLength", "anyOf"))
            hints = {tool.name: (tool.annotations.read_only_hint, tool.annotations.destructive_hint) for tool in tools}
            assert hints == {
                **dict.fromkeys(["recall", "read", "browse"], (True, False)),
                **dict.fromkeys(["memorize", "rewrite", "forget"], (False, True)),
                "remember": (False, False),
            }
            await text_of(client, "memorize", title="Łódź 東京", body="From Łódź to 東京.")
            [hit] = json.loads(await text_of(client, "recall", query="Łódź"))
            assert hit["title"] == "Łódź 東京"
            assert (await text_of(client, "read", filename=hit["id"])).endswith("From Łódź to 東京.")
            assert "No chat is known" in await text_of(client, "remember", fails=True, content="A: b", scope="chat")

    anyio.run(talk)


def test_headers_name_the_chat_and_the_profile(url, memory):
    async def talk():
        headers = {"x-backstory-chat": "a", "x-backstory-profile": "ana"}
        async with (
            httpx.AsyncClient(**client_options(), headers=headers) as http,
            Client(streamable_http_client(f"{url}/mcp", http_client=http)) as client,
        ):
            await text_of(client, "remember", content="Tone: dry", scope="chat")

    anyio.run(talk)
    assert [(fact.text, fact.owner) for fact in memory.profile("ana").facts.all()] == [("Tone: dry", "a")]
    assert memory.facts.all() == []


def test_two_processes_write_to_one_home_at_once(url, memory):
    async def talk():
        async with Client(stdio()) as first, Client(f"{url}/mcp") as second:

            async def save(client, sign):
                await text_of(client, "memorize", title=f"C{sign} tips", body=f"About C{sign}.")

            async with anyio.create_task_group() as tasks:
                for client, sign in zip([first, second] * 3, "+#!?*=", strict=True):
                    tasks.start_soon(save, client, sign)
            for client in (first, second):
                assert len((await text_of(client, "recall", query="About C", exact=True)).splitlines()) == 6

    anyio.run(talk)


def test_the_first_search_after_a_start_sees_every_note(home):
    (home / "notes").mkdir(parents=True)
    for number in range(400):
        (home / f"notes/{number}.md").write_text(f"Parcel x{number}x.\n" + "Filler text. " * 80, encoding="utf-8")

    async def talk():
        async with Client(stdio(BACKSTORY_EMBEDDER="none", BACKSTORY_MAX_RESULTS="999")) as client:
            return json.loads(await text_of(client, "recall", query="parcel"))

    assert len(anyio.run(talk)) == 400


def test_the_server_loads_the_sdk_only_when_it_is_asked_for():
    check = "import sys, backstory.doors.http.server; sys.exit('mcp' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check], check=False).returncode == 0


@pytest.fixture(scope="session")
def inspector(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inspector")
    subprocess.run(
        [shutil.which("npm"), "install", "--no-audit", "--loglevel=error", "--prefix", folder, *INSPECTOR], check=True
    )
    programs = str(folder / "node_modules/.bin")

    def run(*arguments):
        variables = {**os.environ, "HOME": str(folder), "PATH": programs + os.pathsep + os.environ["PATH"]}
        command = [shutil.which("mcp-inspector", path=programs), "--cli", *arguments]
        result = subprocess.run(command, env=variables, capture_output=True, check=False, timeout=120)
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout)

    return run


@pytest.mark.node
@pytest.mark.parametrize("transport", ["stdio", "http"])
def test_the_inspector_lists_and_calls_the_tools(inspector, url, home, transport):
    program = shutil.which("backstory", path=os.path.dirname(sys.executable))  # noqa: PTH120
    variables = [f"BACKSTORY_HOME={home}", "BACKSTORY_DISCOVER=[]", "BACKSTORY_EMBEDDER=none"]
    target = [f"{url}/mcp"] if transport == "http" else [program, "mcp", *(x for v in variables for x in ("-e", v))]

    def call(name, *arguments):
        options = [part for argument in arguments for part in ("--tool-arg", argument)]
        return inspector(*target, "--method", "tools/call", "--tool-name", name, *options)["content"][0]["text"]

    assert len(inspector(*target, "--method", "tools/list")["tools"]) == 7
    assert call("memorize", "title=Shade herbs", 'tags=["garden"]', "body=Mint.") == "Saved note:shade-herbs.md"
    assert json.loads(call("recall", "query=mint"))[0]["tags"] == ["garden"]
