"""What the server does around the pages: warming up, and telling visitors apart."""

import gc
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
    """Work out the first screen while the browser is still loading."""
    from spatialgan.dashboard import results
    from spatialgan.data.loading import DEMO, load_dataset
    from spatialgan.workflows.demo import FIRST_EXAMPLE, example_runs

    first, town = example_runs()[FIRST_EXAMPLE].model_path, load_dataset(DEMO)
    results.diagnosis_of(first, town)
    results.preview_of(first, town)
    import pandas  # noqa: F401

    gc.freeze()  # Streamlit collects garbage after every run, which otherwise walks all of torch


@asynccontextmanager
async def lifespan(app: Any) -> AsyncIterator[None]:
    threading.Thread(target=_warm_up, daemon=True).start()
    yield
