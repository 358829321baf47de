"""Puts the doors together and listens."""

import contextlib
import socket
import threading
from collections.abc import AsyncIterator, Iterator
from types import FrameType

import httpx2 as httpx
import uvicorn
from anyio.to_thread import run_sync
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.routing import Route

from backstory.base.errors import BackstoryError
from backstory.base.model import transport_options
from backstory.doors.http import callers, proxy, tools
from backstory.doors.http.guard import Guard, is_loopback
from backstory.doors.page import site
from backstory.memory import Memory


async def health(request: Request) -> JSONResponse:
    return JSONResponse({"status": "ok", "service": "backstory"})


def seeds(request: Request) -> JSONResponse:
    """For clients that offer the names to choose from."""
    return JSONResponse(callers.profile(request).seeds.all())


def application(memory: Memory) -> Starlette:
    @contextlib.asynccontextmanager
    async def lifespan(app: Starlette) -> AsyncIterator[None]:
        async with httpx.AsyncHTTPTransport(**transport_options()) as app.state.transport, tools.lifespan(app):
            memory.start()
            yield

    cors = Middleware(CORSMiddleware, memory.settings.allowed_origins, allow_methods=["*"], allow_headers=["*"])
    app = Starlette(
        routes=[Route("/health", health), Route("/seeds", seeds), *proxy.routes, *tools.routes, *site.routes],
        middleware=[Middleware(Guard, memory), cors],
        lifespan=lifespan,
    )
    app.state.memory = memory
    return app


class Server(uvicorn.Server):
    """Has its port from the moment that it is made."""

    def __init__(self, memory: Memory) -> None:
        host, port = memory.settings.host, memory.settings.port
        if not is_loopback(host) and not memory.settings.token:
            raise BackstoryError(
                f"Listening on {host} would open your memories to the network. Set `token` in config.toml "
                "(or BACKSTORY_TOKEN), and give it to clients as their API key."
            )
        try:
            self._socket = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
        except OSError as error:
            raise BackstoryError(
                f"Cannot listen on {host}:{port}: {error.strerror}. Choose another with --port. "
                "If Backstory is already running in the background, `backstory stop` ends it."
            ) from error
        self._exiting = threading.Event()
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.url = f"http://{f'[{host}]' if ':' in host else host}:{self._socket.getsockname()[1]}"
        options = {"log_config": None, "access_log": False, "proxy_headers": False, "ws": "none"}
        super().__init__(uvicorn.Config(application(memory), timeout_graceful_shutdown=3, **options))  # type: ignore[arg-type]

    async def main_loop(self) -> None:
        """Uvicorn's own wakes ten times a second, which an idle server should not."""
        await run_sync(self._exiting.wait, abandon_on_cancel=True)

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        super().handle_exit(sig, frame)
        self._exiting.set()

    def listen(self) -> None:
        try:
            self.run([self._socket])
        finally:
            self._exiting.set()

    @contextlib.contextmanager
    def in_background(self) -> Iterator[str]:
        """Gives the URL. Connections wait in the socket's queue until the server has started."""
        thread = threading.Thread(target=self.listen, name="server", daemon=True)
        thread.start()
        try:
            yield self.url
        finally:
            self._exiting.set()
            thread.join()
