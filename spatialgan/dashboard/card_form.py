"""The form that stands in for an external model's card."""

import difflib
import re
import tomllib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, get_args

import streamlit as st

from spatialgan.dashboard import address, results, widgets
from spatialgan.dashboard.model_files import add_with_card, keep_card
from spatialgan.dashboard.state import visit
from spatialgan.dashboard.text import plain
from spatialgan.dashboard.workspace import is_upload
from spatialgan.diagnostics.preview import busy_tiles, target_of, tile_samples
from spatialgan.errors import ModelError
from spatialgan.models.card import Arrangement, Card, Family, InputSpec, Transform
from spatialgan.models.draft import draft_card, draft_input
from spatialgan.models.encoding import covariate_index
from spatialgan.models.external import GUESSED
from spatialgan.models.files import require_model_file
from spatialgan.models.loading import card_beside, from_sandbox, load_card
from spatialgan.models.sampler import Guess
from spatialgan.plots.maps import tile_maps
from spatialgan.plots.shading import Shading

CODINGS = ("one-hot", "index", "RGB palette")


def is_wanted(path: Path) -> bool:
    """Whether the file opens, and lacks only a card."""
    if not results.is_external(path) or card_beside(path):
        return False
    with suppress(ModelError):
        require_model_file(path)
        return bool(results.sandbox_of(path, results.stamp(path)))
    return False


def offer_guess(path: Path, guess: Guess | None) -> None:
    """A guess that has been saved says so in its file, until someone has checked it."""
    with st.container(border=True):
        st.markdown("**This diagnosis rests on a guessed card.**")
        widgets.bullets(guess.evidence if guess else [GUESSED])
        if visit().read_only or not results.is_external(path):
            return
        with st.container(horizontal=True):
            if guess and st.button("Save this card"):
                address.choose(model=keep_card(path, guess.card))
            st.caption("Correct or confirm it under *Edit the card*, at the end of this page.", width="content")


def card_form(path: Path, guess: Guess | None) -> None:
    dataset = visit().dataset
    sandbox = results.sandbox_of(path, results.stamp(path))
    draft = results.card_of(path) or (guess.card if guess else draft_card(sandbox.about, dataset))
    takes = f" It takes {sandbox.about.channels[0]} channels." if sandbox.about.channels else ""
    st.write(f"The file holds a {plain(sandbox.about.kind)}.{takes} Check each value against how it was trained.")

    if st.toggle("Edit it as text", help="For the keys that the form lacks, which it leaves as they are."):
        text = st.text_area("Card", draft.as_toml(), "content", key=f"card text {path}")
        try:
            values = tomllib.loads(text)
        except tomllib.TOMLDecodeError as error:
            raise ModelError(f"The card is not valid TOML: {error}.") from error
    else:
        values = draft.model_dump() | _fields(draft, str(path), sandbox.about.kind.startswith("pix2pix"))
    if values.get("guessed"):
        hint = "Only a card that is known to be right can reveal a data-path fault."
        values["guessed"] = not st.checkbox("I have checked this against the training code", help=hint)
    with widgets.messages():
        _preview_and_save(path, load_card(values, confined=is_upload(path)))


def _fields(draft: Card, key: str, is_pix2pix: bool) -> dict[str, Any]:
    dataset, output = visit().dataset, draft.output
    known = {name.casefold(): name for name in dataset.names}
    drafted = {known[spec.covariate.casefold()]: spec for spec in draft.inputs if spec.covariate.casefold() in known}
    names = st.multiselect("Inputs, in the order of their channels", dataset.names, list(drafted), key=f"inputs {key}")
    if not names:
        raise ModelError("Choose at least one input.")
    values: dict[str, Any] = {
        "inputs": [_input_row(drafted.get(name) or draft_input(dataset, name), f"{key} {name}") for name in names]
    }
    with st.container(horizontal=True, vertical_alignment="bottom"):
        hint = "Counts are Poisson draws from a rate; a value is the sample itself."
        values["output"] = output.model_dump() | {
            "kind": _one_of("Output", ("value", "rate"), output.kind, hint),
            "scale": _numbers("Scale", output.scale, "value = inverse transform(raw × scale + offset)"),
            "offset": _numbers("Offset", output.offset, "One number, or one for each band."),
            "transform": _one_of("Transform", get_args(Transform), output.transform),
        }
        values["tile"] = _numbers("Tile", draft.tile or (), "The side that it is run at, or rows and columns.") or None
    with st.container(horizontal=True, vertical_alignment="bottom"):
        values["family"] = _one_of("Kind of model", (None, *get_args(Family)), draft.family, "Remedies follow it.")
        values["arrangement"] = _one_of("Arrangement", (None, *get_args(Arrangement)), draft.arrangement)
        if is_pix2pix:
            values["mode"] = _one_of("Mode", (None, "train", "eval"), draft.mode, "pix2pix runs in train mode.")
            values["dropout"] = _one_of("Dropout is its noise", (None, True, False), draft.dropout)
    return values


def _one_of(label: str, options: Sequence[Any], value: Any, hint: str | None = None) -> Any:
    words = {None: "not known", True: "yes", False: "no"}
    return st.selectbox(label, options, options.index(value), lambda each: words.get(each, each), help=hint, width=160)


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
    typed = re.findall(
        r"[^\s,;]+", st.text_input(label, ", ".join(f"{each:.10g}" for each in listed), help=hint, width=160)
    )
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
    sampler = from_sandbox(results.sandbox_of(path, results.stamp(path)), path, card)
    sampler.require_fit(dataset)
    tile = busy_tiles(dataset, sampler.card.shape)[0]
    generated = tile_samples(sampler, dataset, tile, 0)[0]
    outputs = ({"observed": tile.target[0]} if dataset.target else {}) | {"generated": generated}
    shading = Shading.of(target_of(sampler, dataset, generated), None, *outputs.values())
    caption = "One tile with this card. If the levels are far apart, check the output's scale and transform."
    covariate = covariate_index(card.inputs[0].covariate, dataset.names)
    widgets.chart(tile_maps(dataset, covariate, tile, outputs, shading), "card-preview", caption)
    with st.container(horizontal=True):
        if st.button("Save the card and diagnose", type="primary"):
            address.choose(model=keep_card(path, card), card=None)
        widgets.download("Download the card", card.as_toml(), f"{path.stem}.toml")
