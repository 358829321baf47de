"""The tools over HTTP: MCP at `/mcp`, and plain JSON at `/tools`."""

import contextlib
from collections.abc import AsyncIterator
from typing import Any

import anyio
from anyio.abc import TaskGroup, TaskStatus
from anyio.to_thread import run_sync
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.routing import Route
from starlette.types import ASGIApp

from backstory.base.errors import BackstoryError
from backstory.doors import tools
from backstory.doors.http import callers
from backstory.doors.http.bodies import decoded, read_body
from backstory.work.view import View, place_of


def view_for(request: Request) -> View:
    memory, caller = callers.profile(request), callers.caller(request)
    return View(memory, place_of(memory, caller.chat, caller.space))


def list_tools(request: Request) -> JSONResponse:
    offered = tools.offered(callers.profile(request))
    return JSONResponse([{"name": t.name, "description": t.description, "parameters": t.schema} for t in offered])


async def call_tool(request: Request) -> JSONResponse:
    try:
        if not isinstance(arguments := decoded(await read_body(request) or b"{}"), dict):
            raise BackstoryError("The arguments must be a JSON object.")
        answer = await run_sync(lambda: tools.call(view_for(request), request.path_params["name"], arguments))
    except BackstoryError as error:
        return JSONResponse({"text": str(error), "error": True}, 400)
    return JSONResponse(answer._asdict())


class Mcp:
    """Started by its first request, so that a server that only carries chats never loads the SDK."""

    def __init__(self, tasks: TaskGroup) -> None:
        self._tasks, self._starting = tasks, anyio.Lock()
        self._app: ASGIApp | None = None

    async def app(self) -> ASGIApp:
        async with self._starting:
            app: ASGIApp = self._app or await self._tasks.start(self._run)
            self._app = app
        return app

    async def _run(self, task_status: TaskStatus[ASGIApp]) -> None:
        def load() -> Any:
            from mcp.server.streamable_http_manager import StreamableHTTPSessionManager

            from backstory.doors.mcp import server

            # Each request says who is asking, so there are no sessions to keep. Our Guard checks Host and Origin.
            return StreamableHTTPSessionManager(server(view_for), stateless=True, json_response=True)

        sessions = await run_sync(load)  # Replies go on streaming meanwhile.
        async with sessions.run():
            task_status.started(sessions.handle_request)
            await anyio.sleep_forever()


@contextlib.asynccontextmanager
async def lifespan(app: Starlette) -> AsyncIterator[None]:
    async with anyio.create_task_group() as tasks:
        app.state.mcp = Mcp(tasks)
        yield
        tasks.cancel_scope.cancel()


async def mcp(request: Request) -> ASGIApp:
    """Starlette calls what an endpoint returns as an application, and so the SDK reads the request itself."""
    door: Mcp = request.app.state.mcp
    return await door.app()


routes = [
    route
    for base in callers.BASES
    for route in (
        Route(f"{base}/mcp", mcp, methods=["GET", "POST", "DELETE"]),
        Route(f"{base}/tools", list_tools),
        Route(f"{base}/tools/{{name}}", call_tool, methods=["POST"]),
    )
]
