"""The address is the view. Every choice is read from it and written to it, so a reload, Back and a second tab agree.

Streamlit's own `bind="query-params"` leaves defaults out of the address and swaps an unknown value for the default,
either of which can show another model than the one that was meant.
"""

import json
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, NoReturn

import streamlit as st
from pydantic import TypeAdapter, ValidationError

ON_EVERY_PAGE = ("share", "data", "model", "covariate", "band", "scene")


def text_of(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))


def enter(page: str) -> None:
    st.session_state["page"] = page
    st.session_state["keys read"] = set()
    _remember()


def _remember() -> None:
    st.session_state.setdefault("addresses", {})[st.session_state.get("page")] = st.query_params.to_dict()


def read(key: str, default: Any = None, kind: Any = str) -> Any:
    """The value in the address, if there is one of this kind."""
    st.session_state["keys read"].add(key)
    if (text := st.query_params.get(key)) is not None:
        with suppress(ValidationError):
            return text if kind is str else TypeAdapter(kind).validate_json(text)
    return default


def _changed(choices: Mapping[str, Any]) -> dict[str, str]:
    """The address with these choices; None takes one out. Other choices were about the data set, and go with it."""
    now = st.query_params.to_dict()
    if "data" in now and choices.get("data", now["data"]) != now["data"]:
        now = {key: now[key] for key in now.keys() & {"share"}}
    return {key: text_of(value) for key, value in (now | dict(choices)).items() if value is not None}


def put(**choices: Any) -> None:
    if (wanted := _changed(choices)) != st.query_params.to_dict():
        st.query_params.from_dict(wanted)
        _remember()


def choose(then: str | None = None, **choices: Any) -> NoReturn:
    """Make these choices, and go to the page `then` or draw this one again."""
    if then:
        st.switch_page(st.session_state["pages"][then], query_params=_changed(choices))
    put(**choices)
    st.rerun()


def kept(key: str, default: Any, kind: Any = str, fits: Callable[[Any], bool] = lambda _: True) -> dict[str, Any]:
    """The arguments that tie a widget to the address."""
    value = read(key, default, kind)
    value = value if fits(value) else default
    if key not in st.session_state or st.session_state[key] != value:
        st.session_state[key] = value
    return {"key": key, "on_change": lambda: put(**{key: st.session_state[key]})}


def view() -> dict[str, str]:
    """The part of the address that this page used."""
    return {key: text for key, text in st.query_params.items() if key in st.session_state["keys read"]}


def of_page(page: str) -> dict[str, str]:
    """The selection, with the choices that this page had when it was last open on the same data set."""
    now, before = st.query_params.to_dict(), st.session_state["addresses"].get(page, {})
    own = before if before.get("data") == now.get("data") else {}
    return {key: now[key] for key in ON_EVERY_PAGE if key in now} | {
        key: text for key, text in own.items() if key not in ON_EVERY_PAGE
    }
