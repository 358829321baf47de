"""The page's addresses, and who may use them."""

from collections.abc import Awaitable, Callable
from pathlib import Path

from anyio.to_thread import run_sync
from starlette.requests import Request
from starlette.responses import FileResponse, JSONResponse, Response
from starlette.routing import BaseRoute, Route

from backstory.base.errors import BackstoryError
from backstory.doors.http.bodies import read_body
from backstory.doors.http.guard import error

VIEWS = ("facts", "saved", "notes", "chats", "learned", "item", "history", "status", "settings", "start")
FILES = {"page.css": "text/css", "page.js": "text/javascript", "icon.svg": "image/svg+xml"}
"""The types are named because Windows' registry often has wrong ones."""
HEADERS = {
    "content-security-policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "cross-origin-opener-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
    "referrer-policy": "same-origin",
    "x-content-type-options": "nosniff",
    "x-dns-prefetch-control": "off",
    "x-frame-options": "DENY",
    "cache-control": "no-store",
}
Endpoint = Callable[[Request], Awaitable[Response]]


def _is_ours(request: Request) -> bool:
    """Stricter than the Guard: an origin that may call the API may still neither read nor write here."""
    headers = request.headers
    own = [f"{scheme}://{headers.get('host')}" for scheme in ("http", "https")]
    if headers.get("sec-fetch-dest") in ("iframe", "frame", "embed", "object"):
        return False
    if request.method == "POST":
        return headers.get("origin") in own and headers.get("sec-fetch-site", "same-origin") == "same-origin"
    return headers.get("origin") in (None, *own)


def _guarded(endpoint: Endpoint) -> Endpoint:
    async def guarded(request: Request) -> Response:
        response = await endpoint(request) if _is_ours(request) else error(403, "Only the page itself may ask this.")
        response.headers.update(HEADERS)
        return response

    return guarded


async def show(request: Request) -> Response:
    def respond() -> Response:
        from backstory.doors.page import views  # A server that only carries chats never loads Jinja.

        return views.respond(request)

    return await run_sync(respond)


async def act(request: Request) -> Response:
    def respond(body: bytes) -> Response:
        from backstory.doors.page import actions

        return actions.respond(request, body)

    try:
        return await run_sync(respond, await read_body(request))
    except BackstoryError as problem:
        return JSONResponse({"error": str(problem)}, 413)


async def static(request: Request) -> Response:
    name = request.url.path.rpartition("/")[2]
    return FileResponse(Path(__file__).with_name("static") / name, media_type=FILES[name])


routes: list[BaseRoute] = [
    *(Route(f"/{name}", _guarded(show)) for name in ("", *VIEWS)),
    *(Route(f"/static/{name}", _guarded(static)) for name in FILES),
    Route("/do/{action}", _guarded(act), methods=["POST"]),
]
