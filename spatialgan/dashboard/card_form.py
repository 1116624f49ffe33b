"""The form that stands in for an external model's card."""

import difflib
import re
from pathlib import Path
from typing import Any, get_args

import streamlit as st

from spatialgan.dashboard import address, results, widgets
from spatialgan.dashboard.model_upload import add_with_card
from spatialgan.dashboard.state import visit
from spatialgan.dashboard.text import plain
from spatialgan.dashboard.workspace import is_upload
from spatialgan.diagnostics.preview import busy_tiles, target_of, tile_samples
from spatialgan.errors import ModelError
from spatialgan.models.card import Card, InputSpec, Transform
from spatialgan.models.draft import draft_card, draft_input
from spatialgan.models.loading import card_beside, from_sandbox, load_card
from spatialgan.plots.maps import tile_maps
from spatialgan.plots.shading import Shading
from spatialgan.storage import write_whole

CODINGS = ("one-hot", "index", "RGB palette")


def card_form(path: Path) -> None:
    dataset = visit().dataset
    sandbox = results.sandbox_of(path, results.stamp(path))
    draft = draft_card(sandbox.about, dataset)
    if stored := card_beside(path):
        with widgets.messages():
            draft = load_card(stored)
    takes = f" It takes {sandbox.about.channels[0]} channels." if sandbox.about.channels else ""
    st.write(f"The file holds a {plain(sandbox.about.kind)}.{takes} Check each value against how it was trained.")

    drafted = {spec.covariate: spec for spec in draft.inputs if spec.covariate in dataset.names}
    names = st.multiselect("Inputs, in the order of their channels", dataset.names, list(drafted), key=f"inputs {path}")
    inputs = [_input_row(drafted.get(name) or draft_input(dataset, name), f"{path} {name}") for name in names]
    with st.container(horizontal=True, vertical_alignment="bottom"):
        output = {
            "kind": st.selectbox(
                "Output",
                ("value", "rate"),
                int(draft.output.kind == "rate"),
                help="Counts are Poisson draws from a rate; a value is the sample itself.",
            ),
            "scale": _numbers("Scale", draft.output.scale, "value = inverse transform(raw × scale + offset)"),
            "offset": _numbers("Offset", draft.output.offset, "One number, or one for each band."),
            "transform": st.selectbox(
                "Transform", get_args(Transform), get_args(Transform).index(draft.output.transform)
            ),
        }
        values = {
            "inputs": inputs,
            "output": draft.output.model_dump() | output,
            "tile": _numbers("Tile", draft.tile or (), "The side that the model is run at, or its rows and columns."),
        }
    if sandbox.about.kind.startswith("pix2pix"):
        with st.container(horizontal=True):
            values["dropout"] = st.checkbox("Dropout is its noise source", bool(draft.dropout))
            values["mode"] = (
                "eval" if st.checkbox("Use stored batch statistics (eval mode)", draft.mode == "eval") else None
            )
    with widgets.messages():
        _preview_and_save(path, load_card(draft.model_dump() | values))


def match_inputs(path: Path, key: str) -> None:
    """For a data set that has the model's covariates under other names."""
    here, card = visit(), results.card_of(path)
    assert card is not None
    names, missing = here.dataset.names, results.missing_inputs(path, here.dataset.names)
    free = [name for name in names if name.casefold() not in {spec.covariate.casefold() for spec in card.inputs}]
    if len(free) < len(missing):
        return
    widgets.section("Or is it here under another name?")
    matched = {}
    with st.container(horizontal=True, vertical_alignment="bottom"):
        for name in missing:
            close = [free.index(each) for each in difflib.get_close_matches(name, free, 1)]
            matched[name] = st.selectbox(plain(f"{name} is"), free, next(iter(close), None), width=240)
        if st.button("Add a copy of the model with these names", disabled=not all(matched.values())):
            for index, spec in enumerate(card.inputs):
                card = card.with_input(index, covariate=matched.get(spec.covariate, spec.covariate))
            entry = add_with_card(path, card, f"{here.catalogue.name(key)} for {here.data_label}")
            address.choose(model=entry.key)


def _numbers(label: str, value: float | tuple[float, ...], hint: str) -> str | list[str]:
    listed = value if isinstance(value, tuple) else (value,)
    typed = re.findall(r"[^\s,;]+", st.text_input(label, ", ".join(f"{each:.10g}" for each in listed), help=hint))
    return typed[0] if len(typed) == 1 else typed


def _input_row(spec: InputSpec, key: str) -> dict[str, Any]:
    values = spec.model_dump()
    with st.container(horizontal=True, vertical_alignment="bottom", border=True):
        st.markdown(f"**{plain(spec.covariate)}**", width=150)
        coding = None
        if spec.classes:
            coding = st.selectbox(
                "Coding", CODINGS, 2 if spec.palette else CODINGS.index(spec.coding), key=f"coding {key}"
            )
            classes = st.text_input("Classes, in order", ", ".join(map(str, spec.classes)), key=f"classes {key}")
            values |= {
                "classes": re.findall(r"[^\s,;]+", classes),
                "coding": "index" if coding == "index" else "one-hot",
                "palette": (),
            }
        if coding == "RGB palette":
            colours = st.text_input(
                "Colours",
                " ".join(f"#{bytes(colour).hex()}" for colour in spec.palette),
                placeholder="#2e7d4f #5aa9e6",
                key=f"colours {key}",
            )
            values["palette"] = [tuple(bytes.fromhex(colour)) for colour in re.findall(r"[0-9a-fA-F]{6}", colours)] or [
                (0, 0, 0)
            ] * len(values["classes"])
        if coding != "one-hot":
            mean, std = (127.5, 127.5) if coding == "RGB palette" and not spec.palette else (spec.mean, spec.std)
            values["mean"] = st.number_input(
                "Mean", value=mean, format="%g", key=f"mean {coding} {key}", help="The channel is (value − mean) ÷ std."
            )
            values["std"] = st.number_input("Std", value=std, format="%g", key=f"std {coding} {key}")
    return values


def _preview_and_save(path: Path, card: Card) -> None:
    dataset = visit().dataset
    generator = from_sandbox(results.sandbox_of(path, results.stamp(path)), path, card)
    generator.require_fit(dataset)
    tile = busy_tiles(dataset, generator.card.shape)[0]
    generated = tile_samples(generator, dataset, tile, 0)[0]
    outputs = ({"observed": tile.target[0]} if dataset.target else {}) | {"generated": generated}
    shading = Shading.of(target_of(generator, dataset, generated), None, *outputs.values())
    caption = "One tile with this card. If the levels are far apart, check the output's scale and transform."
    covariate = dataset.names.index(card.inputs[0].covariate)
    widgets.chart(tile_maps(dataset, covariate, tile, outputs, shading), "card-preview", caption)
    with st.container(horizontal=True):
        if st.button("Save the card and diagnose", type="primary"):
            if path.with_suffix(".toml").exists() and not is_upload(path):
                raise ModelError(
                    f"{path.stem}.toml is your own file, so it is not replaced; download this card instead."
                )
            write_whole(path.with_suffix(".toml"), card.as_toml())
            address.choose(card=None)
        widgets.download("Download the card", card.as_toml(), f"{path.stem}.toml")
