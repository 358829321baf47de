"""The tools as an MCP server. The SDK takes most of a second to import, so import this module only to use it."""

from collections.abc import Callable
from importlib.metadata import version
from typing import Any

from anyio.to_thread import run_sync
from mcp import types
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

from backstory.doors import tools
from backstory.doors.tools.tool import Tool
from backstory.kinds.kind import Place
from backstory.work.store import Store
from backstory.work.view import View

Context = ServerRequestContext[Any, Any]


def server(view_for: Callable[[Any], View]) -> Server[Any]:
    """`view_for` is given the HTTP request, if there is one."""

    async def list_tools(context: Context, params: object) -> types.ListToolsResult:
        offered = await run_sync(lambda: tools.offered(view_for(context.request).store))
        return types.ListToolsResult(tools=[_definition(tool) for tool in offered])

    async def call_tool(context: Context, params: types.CallToolRequestParams) -> types.CallToolResult:
        answer = await run_sync(lambda: tools.call(view_for(context.request), params.name, params.arguments or {}))
        return types.CallToolResult(content=[types.TextContent(type="text", text=answer.text)], is_error=answer.error)

    return Server("backstory", version=version("backstory"), on_list_tools=list_tools, on_call_tool=call_tool)


def _definition(tool: Tool) -> types.Tool:
    hints = types.ToolAnnotations(read_only_hint=tool.read_only, destructive_hint=tool.destructive)
    return types.Tool(name=tool.name, description=tool.description, input_schema=tool.schema, annotations=hints)


async def serve_stdio(store: Store, place: Place) -> None:
    stdio = server(lambda request: View(store, place))
    async with stdio_server() as (reader, writer):
        await stdio.run(reader, writer, stdio.create_initialization_options())
