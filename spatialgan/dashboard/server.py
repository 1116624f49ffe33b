"""What the server does around the pages: warming up, and telling visitors apart."""

import gc
import importlib
import secrets
import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from starlette.middleware import Middleware
from starlette.middleware.base import BaseHTTPMiddleware, RequestResponseEndpoint
from starlette.requests import Request
from starlette.responses import Response

COOKIE = "spatialgan_visitor"
YEAR = 365 * 24 * 3600


async def _give_cookie(request: Request, call_next: RequestResponseEndpoint) -> Response:
    response = await call_next(request)
    if COOKIE not in request.cookies and "text/html" in response.headers.get("content-type", ""):
        response.set_cookie(
            COOKIE, secrets.token_urlsafe(32), YEAR, httponly=True, samesite="lax", secure=request.url.scheme == "https"
        )
    return response


MIDDLEWARE = [Middleware(BaseHTTPMiddleware, dispatch=_give_cookie)]


def _warm_up() -> None:
    """Load the package and torch while the browser is still starting."""
    gc.disable()  # imports make no garbage, and looking for it takes a quarter of their time
    try:
        # Torch comes last, so that a page can read its data meanwhile.
        for module in ("spatialgan.dashboard.sidebar", "spatialgan.models.inference"):
            importlib.import_module(module)
    finally:
        gc.freeze()  # Streamlit collects garbage after every run, which would otherwise walk all of torch
        gc.enable()


@asynccontextmanager
async def lifespan(app: Any) -> AsyncIterator[None]:
    threading.Thread(target=_warm_up, daemon=True).start()
    yield
