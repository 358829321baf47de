"""Who may talk to the server."""

import base64
import contextlib
import hmac
import ipaddress
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from backstory.base.settings import Settings
from backstory.memory import Memory


def error(status: int, message: str, headers: dict[str, str] | None = None) -> JSONResponse:
    """In the shape that OpenAI clients show."""
    kind = "invalid_request_error" if status < 500 else "server_error"
    return JSONResponse({"error": {"message": message, "type": kind, "code": status}}, status, headers)


def _address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    with contextlib.suppress(ValueError):
        return ipaddress.ip_address(host)
    return None


def is_loopback(host: str) -> bool:
    return address.is_loopback if (address := _address(host)) else host.lower() == "localhost"


def carries_token(authorization: str, token: str) -> bool:
    """As an API key or, from a browser, as the password."""
    scheme, _, credential = authorization.partition(" ")
    secret = credential.strip().encode("latin-1")
    if scheme.lower() == "basic":
        with contextlib.suppress(ValueError):
            secret = base64.b64decode(secret).partition(b":")[2]
    return bool(token) and hmac.compare_digest(secret, token.encode())


class Guard:
    """Any web page can make a browser call a loopback port, so the Host and the Origin are checked too."""

    def __init__(self, app: ASGIApp, memory: Memory) -> None:
        self._app, self._memory = app, memory
        self._token_at_start = memory.settings.token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = self._refusal(scope, self._memory.settings) if scope["type"] == "http" else None
        await (refusal or self._app)(scope, receive, send)

    def _refusal(self, scope: Scope, settings: Settings) -> JSONResponse | None:
        headers = Headers(scope=scope)
        host, origin = headers.get("host", ""), headers.get("origin")
        token = settings.token or self._token_at_start  # A running server never becomes open to all.
        try:
            name = urlsplit(f"//{host}").hostname or ""
        except ValueError:
            name = ""
        allowed = {allowed.lower() for allowed in (settings.host, *settings.allowed_hosts)}
        by_address = not is_loopback(settings.host) and _address(name)
        if not (is_loopback(name) or by_address or {name, host.lower()} & allowed):
            return error(403, f"The host {host!r} is not allowed. Add it to the setting `allowed_hosts`.")
        if origin is not None and origin not in (f"http://{host}", f"https://{host}", *settings.allowed_origins):
            return error(403, f"The origin {origin!r} is not allowed. Add it to the setting `allowed_origins`.")
        preflight = scope["method"] == "OPTIONS" and "access-control-request-method" in headers
        exempt = preflight or scope["path"] == "/health"
        offered = (headers.get("authorization", ""), f"Bearer {headers.get('x-backstory-token', '')}")
        if token and not exempt and not any(carries_token(value, token) for value in offered):
            challenge = {"www-authenticate": 'Basic realm="Backstory"'}
            return error(401, "This server needs its token, as the API key or as the password.", challenge)
        return None
