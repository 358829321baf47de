"""The OpenAI-compatible endpoint: chat completions get memory, and all else passes through."""

import contextlib
from collections.abc import Iterator

import anyio
import httpx2 as httpx
import msgspec
from anyio.to_thread import run_sync
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from backstory.base.errors import BackstoryError, ModelError, Unreachable, explain
from backstory.doors.http import callers, wire
from backstory.doors.http.bodies import decoded, read_body
from backstory.doors.http.guard import error
from backstory.doors.http.upstream import Head, Pieces, Relay, Upstream, returned_headers
from backstory.memory import Memory
from backstory.work.compaction.overflow import Overflow, read_overflow
from backstory.work.turn.transcript import BadRequest, Json
from backstory.work.turn.turn import Turn

COMPLETIONS = "chat/completions"


async def handle(request: Request) -> Response:
    path = request.path_params["path"].rstrip("/")
    try:
        if ".." in path.split("/"):
            raise BadRequest("The path may not leave /v1.")
        memory, body, turn = callers.profile(request), await read_body(request), None
        upstream = Upstream(request, memory)
        if path == COMPLETIONS and request.method == "POST":
            completion = decoded(body)
            if isinstance(completion, dict) and completion.get("model", "") == "":
                with contextlib.suppress(ModelError):
                    completion["model"] = await run_sync(memory.server.current_model, True)
                    body = msgspec.json.encode(completion)
            turn = None if callers.is_task(request) else memory.turn(completion, callers.caller(request))
    except (BackstoryError, OSError) as failure:
        return error(400 if isinstance(failure, BadRequest) else 500, explain(failure))
    pieces = Completion(turn, upstream).pieces() if turn else upstream.pass_on(path, body)
    return Served(pieces, memory, turn) if request.method == "POST" else Relay(pieces)


class Served(Relay):
    """A request that keeps the model busy, and so holds background work back."""

    def __init__(self, pieces: Pieces, memory: Memory, turn: Turn | None) -> None:
        super().__init__(pieces)
        self._memory, self._turn = memory, turn

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        with self._memory.idle.busy():
            try:
                await super().__call__(scope, receive, send)
            finally:
                if self._turn:
                    with anyio.CancelScope(shield=True):
                        await run_sync(self._turn.close)


class Completion:
    def __init__(self, turn: Turn, upstream: Upstream) -> None:
        self._turn, self._upstream = turn, upstream
        self._streamed = bool(turn.request.get("stream"))
        self._own = wire.OwnReply(turn.model)
        self._reply = wire.Reply()
        self._overflow: Overflow | None = None
        self._withheld: Response | bytes = b""

    async def pieces(self) -> Pieces:
        turn = self._turn
        try:
            async for piece in self._progress(turn.prepare()):
                yield piece
            if turn.answer is None:
                async with contextlib.aclosing(self._from_model()) as pieces:
                    async for piece in pieces:
                        failed = isinstance(piece, Response) and piece.status_code >= 400
                        if failed and not self._reply.has_output and await run_sync(turn.without_model):
                            break
                        yield piece
            if turn.answer is not None:
                yield self._answer(turn.answer)
        finally:
            turn.stop.request()
            if self._reply.has_output:  # The user keeps a reply that they stopped.
                with anyio.CancelScope(shield=True):
                    await run_sync(turn.finish, self._reply.message)

    async def _progress(self, lines: Iterator[str]) -> Pieces:
        while line := await run_sync(next, lines, "", abandon_on_cancel=True):
            if self._streamed:
                yield self._own.chunk(line)

    def _answer(self, text: str) -> Response | bytes:
        if not self._streamed:
            return Response(msgspec.json.encode(self._own.whole(text)), media_type="application/json")
        options = self._turn.request.get("stream_options")
        return self._own.chunk(text) + self._own.end(isinstance(options, dict) and bool(options.get("include_usage")))

    async def _from_model(self) -> Pieces:
        """A request that is refused as too long is made shorter and sent once more."""
        async for piece in self._attempt():
            yield piece
        if self._overflow is not None:
            overflow, self._overflow, refused = self._overflow, None, self._turn.request["messages"]
            async for piece in self._progress(await run_sync(self._turn.shrink, overflow)):
                yield piece
            if self._turn.request["messages"] == refused:
                yield self._refusal()
                return
            async for piece in self._attempt():
                yield piece

    def _refusal(self) -> Response | bytes:
        return error(400, self._turn.too_long) if self._turn.too_long else self._withheld

    def _overflows(self, answer: Response | bytes, failure: object) -> bool:
        """Keeps back an answer that says, by an error or by saying nothing, that the prompt was too long."""
        if self._turn.may_shrink:
            self._overflow = read_overflow(str(failure)) if failure else Overflow() if self._turn.crowded else None
            self._withheld = answer
        return self._overflow is not None

    async def _attempt(self) -> Pieces:
        try:
            async with self._upstream.send(COMPLETIONS, msgspec.json.encode(self._turn.request)) as response:
                if response.is_success and "event-stream" in response.headers.get("content-type", ""):
                    async for piece in self._stream(response):
                        yield piece
                    return
                await response.aread()
        except Unreachable as failure:
            yield error(502, str(failure))
            return
        completion = wire.parsed(response.content)
        self._reply.add(choice := wire.first_choice(completion))
        answer = Response(response.content, response.status_code, returned_headers(response))
        failed = response.text if response.is_error else completion.get("error")
        if not self._reply.has_output and self._overflows(answer, failed):
            return
        if response.is_success and choice:
            ending = await run_sync(self._turn.finish, self._reply.message)
            if _surround(choice, "message", self._turn.prefix, ending):
                answer = Response(msgspec.json.encode(completion), response.status_code, returned_headers(response))
        yield answer

    async def _stream(self, response: httpx.Response) -> Pieces:
        """The exchange is on disk before the client learns that the reply is complete."""
        turn, waiting, prefix = self._turn, b"", self._turn.prefix and self._own.chunk(self._turn.prefix)
        yield Head(200, returned_headers(response))
        ended = False
        async for event in wire.events(response.aiter_bytes()):
            chunk = wire.parsed(event)
            self._reply.add(choice := wire.first_choice(chunk))
            last = bool(choice.get("finish_reason") or chunk.get("error") or (not chunk and b"[DONE]" in event))
            if not self._reply.has_output and not ended:
                if chunk and not last:
                    waiting += event  # Until there is output, the request may yet have to be sent again.
                    continue
                if last and self._overflows(waiting + event + wire.DONE, chunk.get("error")):
                    return
            if last and not chunk.get("error") and not ended:
                ending = await run_sync(turn.finish, self._reply.message)
                if ending and choice and _surround(choice, "delta", "", ending):
                    event = wire.event(chunk)
                elif ending:
                    event = self._own.chunk(ending) + event
            yield (prefix or b"") + waiting + event
            waiting, prefix, ended = b"", b"", ended or last
        if not ended:
            yield error(502, "The model server stopped in the middle of its reply.")


def _surround(choice: Json, part: str, prefix: str, ending: str) -> bool:
    message = choice.get(part) or {}
    if not (prefix or ending) or isinstance(message.get("content"), list):
        return False
    choice[part] = message | {"content": prefix + (message.get("content") or "") + ending}
    return True


routes = [
    Route(base + "/v1/{path:path}", handle, methods=["GET", "POST", "PUT", "PATCH", "DELETE"]) for base in callers.BASES
]
