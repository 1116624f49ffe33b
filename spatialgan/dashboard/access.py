"""Who may use a served dashboard: holders of its token or of a login, and guests with a share link."""

import hmac
import os
import secrets
from collections.abc import Mapping
from functools import cache

import streamlit as st
from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from starlette.websockets import WebSocketClose

LOOPBACK = ("127.0.0.1", "localhost", "::1")
VISITOR, MEMBER, GUEST = "spatialgan_visitor", "spatialgan_access", "spatialgan_guest"  # cookies
YEAR = 365 * 24 * 3600
DEFAULT_QUOTA_GB = 5.0
ASK_FOR_TOKEN = """<!doctype html><html lang="en"><title>spatialgan</title>
<meta name="viewport" content="width=device-width"><meta name="color-scheme" content="light dark">
<body style="font-family: sans-serif; max-width: 30rem; margin: 4rem auto; padding: 1rem"><h1>spatialgan</h1><p>{}</p>
<form><label>Access token <input name="token" type="password" autofocus></label> <button>Open</button></form></html>"""


def is_served() -> bool:
    return bool(os.environ.get("SPATIALGAN_SHARED")) or st.get_option("server.address") not in LOOPBACK


def has_login() -> bool:
    return is_served() and st.secrets.load_if_toml_exists() and "auth" in st.secrets


@cache
def _made_token() -> str:
    return secrets.token_urlsafe(24)


def token() -> str | None:
    """A login takes the token's place, unless one was chosen as well."""
    return (os.environ.get("SPATIALGAN_TOKEN") or (None if has_login() else _made_token())) if is_served() else None


def quota_bytes() -> int | None:
    return round(1e9 * float(os.environ.get("SPATIALGAN_QUOTA") or DEFAULT_QUOTA_GB)) if is_served() else None


def _proof(given: str) -> str:
    """What the cookie holds, so that it is not the token itself."""
    return hmac.new(given.encode(), MEMBER.encode(), "sha256").hexdigest()


def holds_token(cookies: Mapping[str, str]) -> bool:
    wanted = token()
    return wanted is None or hmac.compare_digest(cookies.get(MEMBER, "").encode(), _proof(wanted).encode())


class Gate:
    """Stands before every request and socket. Which things a guest sees is decided in `state.begin_visit`."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan" or not is_served() or scope["path"].endswith("/_stcore/health"):
            return await self.app(scope, receive, send)
        request = HTTPConnection(scope)
        new = {} if VISITOR in request.cookies else {VISITOR: secrets.token_urlsafe(32)}
        answer, given = self.app, request.query_params.get("token")
        if given and scope["type"] == "http" and holds_token({MEMBER: _proof(given.strip())}):
            new[MEMBER] = _proof(given.strip())
            rest = request.url.remove_query_params("token")
            answer = RedirectResponse(f"/{rest.path.lstrip('/')}?{rest.query}".rstrip("?"), 303)
        elif not holds_token(request.cookies):
            if share := _share_in(request):
                new[GUEST] = share
            else:
                answer = WebSocketClose(1008) if scope["type"] == "websocket" else _refusal(request)

        async def send_with_cookies(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers, jar = MutableHeaders(scope=message), Response()
                if "text/html" in headers.get("content-type", "") or MEMBER in new:
                    for name, value in new.items():
                        jar.set_cookie(name, value, YEAR, httponly=True, secure=request.url.scheme == "https")
                    for cookie in jar.headers.getlist("set-cookie"):
                        headers.append("set-cookie", cookie)
            await send(message)

        await answer(scope, receive, send_with_cookies)


def _share_in(request: HTTPConnection) -> str | None:
    """The token of a share link that still stands. A guest may read, and never upload."""
    from spatialgan.dashboard.shares import open_share

    share = request.query_params.get("share") or request.cookies.get(GUEST, "")
    return share if request.scope.get("method", "GET") == "GET" and open_share(share) else None


def _refusal(request: HTTPConnection) -> Response:
    reason = "This dashboard needs the access token that was printed when it was started."
    if "token" in request.query_params:
        reason = "That is not this server's token. It may have changed when the server was last started."
    elif "share" in request.query_params:
        reason = "This share link is not known here; it may have been revoked."
    return HTMLResponse(ASK_FOR_TOKEN.format(reason), 403)
