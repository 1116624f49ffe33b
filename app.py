"""The dashboard's router. Start it with `spatialgan app`, or here with `streamlit run app.py`."""

from pathlib import Path

import streamlit as st

from spatialgan.dashboard.router import route
from spatialgan.dashboard.server import MIDDLEWARE, lifespan


def main() -> None:
    route(Path(__file__).parent / "pages")


app = st.App(main, lifespan=lifespan, middleware=MIDDLEWARE)
