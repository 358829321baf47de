"""Passing requests to the model server and its answers back."""

import contextlib
from collections.abc import AsyncGenerator, AsyncIterator, Mapping
from urllib.parse import quote

import anyio
import httpx2 as httpx
from anyio.to_thread import run_sync
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from backstory.base.errors import Unreachable
from backstory.base.model import TIMEOUT
from backstory.doors.http import wire
from backstory.doors.http.guard import carries_token, error
from backstory.memory import Memory

_TIMEOUT = {"timeout": TIMEOUT.as_dict()}
_THIS_HOP = {"host", "connection", "keep-alive", "content-length", "transfer-encoding", "te", "upgrade", "expect"}
_NOT_SENT = _THIS_HOP | {"accept-encoding", "origin", "cookie"}
_NOT_RETURNED = _THIS_HOP | {"content-encoding", "date", "server"}

Pieces = AsyncGenerator[Response | bytes, None]
"""A whole response, or the bytes of a stream. A Head among them starts the stream."""


class Head(Response):
    """The status and headers of a body that follows in pieces."""

    def __init__(self, status: int = 200, headers: Mapping[str, str] | None = None) -> None:
        super().__init__(None, status, headers or {"content-type": "text/event-stream", "cache-control": "no-cache"})
        del self.headers["content-length"]


class Relay(Response):
    """Sends pieces as they come, and stops making them the moment that the client hangs up."""

    def __init__(self, pieces: Pieces) -> None:
        self._pieces, self._started = pieces, False

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def listen() -> None:
            while (await receive())["type"] != "http.disconnect":
                pass
            group.cancel_scope.cancel()

        async def stopping() -> Pieces:
            yield error(503, "Backstory was stopped before the reply was complete.")

        try:
            async with anyio.create_task_group() as group, contextlib.aclosing(self._pieces):
                group.start_soon(listen)
                await self._send(self._pieces, scope, receive, send)
                group.cancel_scope.cancel()
        except anyio.get_cancelled_exc_class():  # Only the server does that, when it has waited long enough to exit.
            await self._send(stopping(), scope, receive, send)

    async def _send(self, pieces: Pieces, scope: Scope, receive: Receive, send: Send) -> None:
        async for piece in pieces:
            if not self._started:
                if isinstance(piece, Response) and not isinstance(piece, Head):
                    await piece(scope, receive, send)
                    return
                head, self._started = piece if isinstance(piece, Head) else Head(), True
                await send({"type": "http.response.start", "status": head.status_code, "headers": head.raw_headers})
            if not isinstance(piece, Head):
                await send({"type": "http.response.body", "body": _as_bytes(piece), "more_body": True})
        await send({"type": "http.response.body"})


def _as_bytes(piece: Response | bytes) -> bytes:
    """It is too late for a status once a stream has started, so an error becomes an event."""
    if isinstance(piece, bytes):
        return piece
    body = bytes(piece.body)
    return wire.event({"error": wire.parsed(body).get("error") or {"message": body.decode(errors="replace")}})


def returned_headers(response: httpx.Response) -> dict[str, str]:
    """The model server's own rules for browsers do not apply to us."""
    return {n: v for n, v in response.headers.items() if n not in _NOT_RETURNED and not n.startswith("access-control-")}


class Upstream:
    def __init__(self, request: Request, memory: Memory) -> None:
        self._request, self._server = request, memory.server
        self._transport: httpx.AsyncHTTPTransport = request.app.state.transport
        authorization = request.headers.get("authorization", "")
        self._server.authorization = "" if carries_token(authorization, memory.settings.token) else authorization

        ours = (b"x-backstory-", b"authorization")
        sent = [
            (n, v) for n, v in request.headers.raw if n.decode("latin-1") not in _NOT_SENT and not n.startswith(ours)
        ]
        key = [(name.encode(), value.encode("latin-1")) for name, value in self._server.headers().items()]
        self._headers = [*sent, *key, (b"accept-encoding", b"identity")]

    @contextlib.asynccontextmanager
    async def send(self, path: str, body: bytes) -> AsyncIterator[httpx.Response]:
        """Raises Unreachable, also if the server dies in the middle of its answer."""
        query = self._request.scope["query_string"].decode("latin-1")
        url = f"{self._server.known_url() or await run_sync(self._server.url)}/{quote(path)}" + (query and f"?{query}")
        try:
            request = httpx.Request(self._request.method, url, content=body, headers=self._headers, extensions=_TIMEOUT)
            if request.url.userinfo:
                request = next(httpx.BasicAuth(request.url.username, request.url.password).auth_flow(request))
            async with contextlib.aclosing(await self._transport.handle_async_request(request)) as response:
                yield response
        except (httpx.TransportError, httpx.InvalidURL) as failure:
            raise self._server.lost(failure) from failure

    async def pass_on(self, path: str, body: bytes) -> Pieces:
        try:
            async with self.send(path, body) as response:
                yield Head(response.status_code, returned_headers(response))
                async for chunk in response.aiter_bytes():
                    yield chunk
        except Unreachable as failure:
            yield error(502, str(failure))
