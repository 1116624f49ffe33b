"""What the server does around the pages: it guards the door, and warms up."""

import gc
import importlib
import os
import sys
import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import streamlit as st
from starlette.middleware import Middleware

from spatialgan.dashboard import access

MIDDLEWARE = [Middleware(access.Gate)]
SWITCH_SECONDS = 0.001  # at Python's 5 ms, each file that the browser fetches waits many times for a busy thread


def load_what_plotly_uses() -> None:
    """Plotly uses these if they are in sys.modules, and would find them half made while another thread imports them."""
    for module in ("pandas", "PIL.Image"):
        importlib.import_module(module)


def _warm_up() -> None:
    """Load the package and torch while the browser is still starting."""
    gc.disable()  # imports make no garbage, and looking for it takes a quarter of their time
    try:
        load_what_plotly_uses()
        # Torch comes last, so that a page can show its data meanwhile.
        for module in ("spatialgan.dashboard.sidebar", "sklearn.linear_model", "spatialgan.models.inference"):
            importlib.import_module(module)
    finally:
        gc.freeze()  # Streamlit collects garbage after every run, which would otherwise walk all of torch
        gc.enable()


@asynccontextmanager
async def lifespan(app: Any) -> AsyncIterator[None]:
    if (token := access.token()) and not os.environ.get("SPATIALGAN_TOKEN"):
        host, port = st.get_option("browser.serverAddress"), st.get_option("server.port")
        print(f"\n  Access token: {token}\n  Open http://{host}:{port}/?token={token}\n", flush=True)
    sys.setswitchinterval(SWITCH_SECONDS)
    threading.Thread(target=_warm_up, daemon=True).start()
    yield
