"""Showing users' text as text."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

import streamlit as st

from spatialgan.records import Progress


def plain(text: str) -> str:
    """Text that Markdown leaves alone. An unseen joiner breaks the addresses and :codes: that escapes do not."""
    joined = re.sub(
        r"(:(?=\S)|@|www(?=\.)|-(?=[->])|<(?=[-=])|>(?==))", "\\1\u2060", " ".join(text.split()), flags=re.IGNORECASE
    )
    return re.sub(r"([!-/:-@\[-`{-~])", r"\\\1", joined)


@contextmanager
def progress_bar() -> Iterator[Progress]:
    place = st.empty()

    def show(share: float, doing: str) -> None:
        place.progress(min(share, 1.0), plain(doing))

    try:
        yield show
    finally:
        place.empty()
