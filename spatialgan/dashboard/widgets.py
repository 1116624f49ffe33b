"""Small pieces that every page uses."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import wraps
from pathlib import Path
from typing import Any, Literal, ParamSpec

import plotly.graph_objects as go
import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from spatialgan.dashboard import address, results
from spatialgan.dashboard.state import visit
from spatialgan.dashboard.text import plain
from spatialgan.dashboard.uploads import safe_name
from spatialgan.data.dataset import Dataset
from spatialgan.data.targets import Count
from spatialgan.diagnostics.conditioning.shape import Conditioning
from spatialgan.diagnostics.diagnosis import Diagnosis
from spatialgan.diagnostics.preview import part_note
from spatialgan.diagnostics.verdicts import Verdict, labelled
from spatialgan.errors import SpatialGanError
from spatialgan.plots.panels import stacked
from spatialgan.plots.pictures import lightened
from spatialgan.plots.shading import is_picture
from spatialgan.plots.style import fits_across, toolbar
from spatialgan.plots.tables import HELP, tally
from spatialgan.storage import fingerprint, workspace_folder
from spatialgan.workflows.comparison import Comparison
from spatialgan.workflows.triage import Triage

P = ParamSpec("P")
MOST_LISTED_SCENES = 2000
ON_A_PAGE = {
    "beside it, or pass --card": "and upload it with the model, or fill in the card on the Diagnosis page",
    "diagnose those with --ensemble": "add those as saved samples",
    "name its class with --factory": "name its class as the factory when you start the dashboard",
    "train with --no-places": "train with 'Weights of each cell's own' switched off, under More settings",
    "try --workers 1": "close other programs, or try fewer models at once",
}
BADGES: dict[Verdict, Literal["green", "orange", "blue", "violet", "gray", "red"]] = {
    "healthy": "green",
    "flawed": "orange",
    "weak": "orange",
    "exaggerated": "orange",
    "collapsed": "blue",
    "inverted": "violet",
    "unrelated": "violet",
    "inconclusive": "gray",
}


def for_page(message: str) -> str:
    """Without the server's folders, and with the page's way out in place of the command's."""
    for option, control in ON_A_PAGE.items():
        message = message.replace(option, control)
    folders = [visit().workspace.folder, workspace_folder()] if "visit" in st.session_state else []
    for folder in folders:
        message = message.replace(f"{folder}/", "")
    return message


@contextmanager
def messages() -> Iterator[None]:
    """An expected error becomes a sentence on the page."""
    try:
        yield
    except (SpatialGanError, OSError) as error:
        st.error(plain(for_page(str(error))), icon=":material/error:")


def dialog(title: str, width: Literal["small", "medium"] = "small") -> Callable[[Callable[P, None]], Callable[P, None]]:
    """One that work which ends behind it leaves open. Drawing the whole page again would shut it."""

    def decorate(draw: Callable[P, None]) -> Callable[P, None]:
        @st.dialog(title, width=width, on_dismiss="rerun")
        @wraps(draw)
        def opened(*arguments: P.args, **options: P.kwargs) -> None:
            visit().dialogs.add(title)
            with messages():
                draw(*arguments, **options)

        return opened

    return decorate


def headline(sentence: str) -> None:
    st.title(plain(sentence), anchor=False)


def section(title: str, help_text: str | None = None) -> None:
    st.subheader(title, anchor=False, help=help_text)


def bullets(sentences: Sequence[str]) -> None:
    st.markdown("\n".join(f"- {plain(for_page(sentence))}" for sentence in sentences))


def verdict_badge(diagnosis: Diagnosis) -> None:
    guessed = " under a guessed card" * bool(diagnosis.card and diagnosis.card.guessed)
    st.badge(f"{labelled(diagnosis.verdict)}{guessed}: {tally(diagnosis)}", color=BADGES.get(diagnosis.verdict, "red"))


def metric(name: str, value: str) -> None:
    st.metric(name.capitalize(), value, help=HELP[name])


def chart(figure: go.Figure, key: str, caption: str = "", **options: Any) -> Any:
    """A figure that downloads as SVG from its toolbar, and whose numbers download as CSV."""

    def numbers() -> str:
        from spatialgan.plots.numbers import figure_table
        from spatialgan.workflows.exports import as_csv

        return as_csv(figure_table(figure))

    # Streamlit does not tell the window's width.
    shown = stacked(figure) if "Mobi" in st.context.headers.get("User-Agent", "") else figure
    with st.container(horizontal_alignment="center"):
        width: Any = figure.layout.width or "stretch"
        event = st.plotly_chart(
            lightened(shown), key=f"chart-{key}", width=width, config=toolbar(figure, key), **options
        )
    with st.container(horizontal=True, wrap=False, vertical_alignment="center"):
        st.caption(plain(caption) or "&nbsp;", width="stretch")
        hint = "The numbers behind this figure. The camera above it saves it as SVG."
        download("CSV", numbers, f"{key}.csv", mime="text/csv", key=f"csv-{key}", help=hint, type="tertiary")
    return event


def maps(figure: go.Figure, key: str, caption: str, dataset: Dataset) -> None:
    chart(figure, key, caption + part_note(dataset))


def side_by_side(levels: Sequence[str] = ()) -> Sequence[DeltaGenerator]:
    """Two columns or, for figures that list many levels down their side, two rows."""
    return st.columns(2, gap="medium") if fits_across(levels) else (st.container(), st.container())


def link(page: str, label: str | None = None, **more: Any) -> None:
    st.page_link(st.session_state["pages"][page], label=label, query_params=address.of_page(page), **more)


def with_homes(keys: Sequence[str]) -> dict[str, str]:
    """Choosing a thing brings its data set, so another data set's things come later and say whose they are."""
    here = visit()
    label, home = here.catalogue.label, here.catalogue.home
    return {
        key: label(key) if home(key) in (None, here.data) else f"{label(key)} ({label(home(key) or '')})"
        for key in here.own_first(keys)
    }


def pick(label: str, options: Sequence[str], key: str, default: str | None = None, **more: Any) -> str:
    """A choice that is kept in the address, and gives way when it is no longer on offer."""
    tied = address.kept(key, default if default in options else options[0], fits=options.__contains__)
    chosen: str = st.selectbox(label, options, **tied | more)
    return chosen


def chooser(
    label: str, labels: Mapping[str, str], chosen: str | None, choose: Callable[[str], None], **more: Any
) -> None:
    """A list of things by their `labels`, which shows what is `chosen` and holds no state of its own."""
    # A page that redraws itself sends its lists' old values meanwhile, which must not pass for a new choice.
    key = f"{labelled_key(label, labels)} {chosen}"
    st.session_state[key] = chosen if chosen in labels else None

    def changed() -> None:
        if st.session_state[key] in labels:
            choose(st.session_state[key])

    st.selectbox(label, list(labels), format_func=labels.__getitem__, key=key, on_change=changed, **more)


def labelled_key(label: str, labels: Mapping[str, str]) -> str:
    """The browser knows a choice by its label, so a list whose labels have changed must be a new widget."""
    return f"{label} {fingerprint(*sorted(labels.values()))[:8]}"


def whole_number(label: str, key: str, least: int, most: int, default: int | None = None, **more: Any) -> int:
    tied = address.kept(key, least if default is None else default, int, lambda value: least <= value <= most)
    return int(st.number_input(label, least, most, **tied, **more))


def pick_covariate(conditioning: Conditioning | None = None, **more: Any) -> int:
    """At first, the covariate that best shows what was found."""
    names = visit().dataset.names
    if len(names) == 1:
        return 0
    return names.index(
        pick("Covariate", names, "covariate", conditioning.leading.name if conditioning else None, width=240, **more)
    )


def pick_scene(dataset: Dataset, only: Sequence[int] = ()) -> int:
    """A list for a few scenes, and a number for very many."""
    offered = only or range(len(dataset.scenes))
    if len(offered) == 1:
        return offered[0]
    if len(offered) <= MOST_LISTED_SCENES:
        return dataset.scenes.index(pick("Scene", [dataset.scenes[at] for at in offered], "scene", width=220))
    scene = offered[whole_number("Scene", "scene", 1, len(offered), width=150) - 1]
    st.caption(plain(dataset.scenes[scene]), width="content")
    return scene


def pick_band(dataset: Dataset) -> int | None:
    """None stands for counts added up, or a picture in colour."""
    target = dataset.target
    if target is None or len(target.bands) == 1:
        return None
    together = ["all bands"] * (isinstance(target, Count) or is_picture(target))
    chosen = pick("Band", [*together, *target.bands], "band", width=160)
    return target.bands.index(chosen) if chosen in target.bands else None


def size_of(dataset: Dataset) -> str:
    grid, scenes = dataset.grid, f"{len(dataset.scenes):,} scenes of " * (len(dataset.scenes) > 1)
    return f"{scenes}{grid.height:,} × {grid.width:,} cells" + (f" of {grid.length(1)}." if grid.located else ".")


def typed_path(label: str, key: str) -> Path | None:
    """Only someone at the server's own machine may name its files."""
    typed = st.text_input(label, key=key) if visit().may_browse else ""
    return Path(typed.strip(" \"'")).expanduser().resolve() if typed else None


def download(label: str, content: Callable[[], str | bytes] | str, file_name: str, **options: Any) -> None:
    st.download_button(label, content, file_name, on_click="ignore", icon=":material/download:", **options)


def report_button(result: Diagnosis | Comparison | Triage, name: str | None, before: Diagnosis | None = None) -> None:
    dataset = visit().dataset
    with st.popover("Report", icon=":material/description:"):
        observed = visit().sees_observed and st.checkbox(
            "Include maps of the observed data", help="They can be sensitive, so they are left out unless you ask."
        )

        def build() -> str:
            from spatialgan.report.document import report_html

            options: dict[str, Any] = {"observed_maps": observed, "name": name, "before": before}
            return report_html(result, dataset, factory=results.factory(), **options)

        download("Download the report", build, f"{safe_name(name or 'report')}.html", mime="text/html", type="primary")
        st.caption("One HTML file that opens offline and prints to PDF.")


def keep_drawing(draw: Callable[[], None], was_busy: bool, is_busy: Callable[[], bool], seconds: float = 1.0) -> None:
    """Redraw part of a page for as long as something runs behind it, and the whole page once at the end.

    `was_busy` is the answer that the rest of the page was drawn from.
    """
    drawn_for = st.query_params.to_dict()

    @st.fragment(run_every=seconds if was_busy else None)
    def part() -> None:
        if was_busy and not visit().dialogs and (not is_busy() or st.query_params.to_dict() != drawn_for):
            st.rerun()
        with messages():
            draw()

    part()
