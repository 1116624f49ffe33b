"""The models that ship with the built-in data sets, and the recipes that rebuild them."""

import shutil
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from spatialgan.data.loading import DEMO, DEMO_DOWNSCALING, load_dataset
from spatialgan.errors import ModelError
from spatialgan.gan.run import Run, runs_in
from spatialgan.records import Progress, no_progress

FOLDER = Path(__file__).parents[1] / "demo"
FOLDERS = {DEMO: "examples", DEMO_DOWNSCALING: "downscaling"}
COMPARISON = "comparison"


@dataclass(frozen=True)
class Example:
    """A run of our own trainer or, with a `design`, a small network of another kind."""

    note: str
    settings: dict[str, Any] = field(default_factory=dict)
    keeps_snapshots: bool = False
    reverses_classes: bool = False
    spoil: Callable[[np.ndarray], np.ndarray] | None = None  # what happened to the target that it was trained on
    design: dict[str, Any] | None = None
    suffix: str = ".onnx"  # of that network's file


def _displaced(houses: np.ndarray) -> np.ndarray:
    return np.roll(houses, 2, 0)


def _scattered(houses: np.ndarray) -> np.ndarray:
    places = np.repeat(np.argwhere(houses >= 0), houses.ravel().astype(int), 0)
    moved = places + np.random.default_rng(0).normal(0, 3, places.shape).round()
    return np.histogramdd(moved % houses.shape, [np.arange(side + 1) for side in houses.shape])[0]


FIRST = {DEMO: "flat", DEMO_DOWNSCALING: "tile-normalised"}  # the model that each built-in data set opens on
TOWN_EXAMPLES = {
    "healthy": Example("Trained on the town with the default settings. No fault was put in."),
    "flat": Example(
        "Trained on the town with the condition given to the generator only. Nothing holds such a response in "
        "place, so other seeds and data may give an arbitrary one rather than a flat one.",
        {"arrangement": "generator-only"},
    ),
    "weak": Example(
        "Trained on the town by concatenation with no other term, and stopped on purpose after 20 steps. "
        "Trained for longer, concatenation follows this town well.",
        {"arrangement": "concat", "mismatch_weight": 0, "paired_weight": 0, "steps": 20},
    ),
    "inverted": Example(
        "Trained on the town with the default settings. Then, on purpose, "
        "the order of the classes was reversed in its card.",
        reverses_classes=True,
    ),
    "collapsed": Example(
        "Trained on the town with, on purpose, a per-sample L1 loss at weight 100 in place of the likelihood.",
        {"paired_loss": "l1", "steps": 600},
    ),
    "unstable": Example(
        "Trained on the town with no paired loss and, on purpose, "
        "a mismatch weight of 16. Its snapshots show a run going wrong.",
        {"paired_weight": 0, "mismatch_weight": 16, "steps": 800},
        keeps_snapshots=True,
    ),
    "shifted": Example(
        "A small network, trained on houses that, on purpose, lay two cells too far south, "
        "as after a mistake in the georeferencing.",
        spoil=_displaced,
        design={"reach": 2},
    ),
    "blurred": Example(
        "Trained with the default settings on houses that, on purpose, were each placed about 150 m off, "
        "as poor geocoding does.",
        spoil=_scattered,
    ),
    "forbidden": Example(
        "A small network with no mask, whose loss treated the lake as missing data, on purpose. "
        "Nothing taught it what to do there.",
        design={"skips_lake": True},
    ),
}
DOWNSCALER = "A small network, trained on other days"
VALLEY_EXAMPLES = {
    "healthy": Example(f"{DOWNSCALER} with a CRPS loss. No fault was put in.", design={}),
    "trained-here": Example(
        "Trained on the valley for 600 steps, with no weights of each cell's own.", {"steps": 600, "places": False}
    ),
    "collapsed": Example(
        f"{DOWNSCALER} with, on purpose, a squared error as its loss.", design={"squared_error": True}
    ),
    "tile-normalised": Example(
        f"{DOWNSCALER} with, on purpose, instance normalisation and no skip connection around it.",
        design={"instance_norm": True},
    ),
    "tile-edges": Example(
        f"{DOWNSCALER} with zero padding and a loss that left out each tile's rim. On purpose, it is run with the rim.",
        design={"loss_margin": 4},
    ),
    "checkerboard": Example(
        f"{DOWNSCALER}, that ends in a transposed convolution of size 3 and stride 2. "
        "On purpose, its loss saw only means over 2 × 2 cells, so nothing evened the pattern out.",
        design={"transposed": True},
    ),
    "wrong-mode": Example(
        "A small ResNet with batch norm, trained on other days and mostly with frozen statistics. On purpose, its card "
        "runs it in train mode, as pix2pix does. It is small enough to keep lesser faults once that is mended.",
        design={},
        suffix=".pth",
    ),
}
EXAMPLES = {DEMO: TOWN_EXAMPLES, DEMO_DOWNSCALING: VALLEY_EXAMPLES}


def example(name: str, dataset: str = DEMO) -> Path:
    """The file of a model that ships with a built-in data set, "demo" or "demo-downscaling". Copy it to change it."""
    if name not in EXAMPLES.get(dataset, {}):
        known = "; ".join(f"for {data}: {', '.join(examples)}" for data, examples in EXAMPLES.items())
        raise ModelError(f"There is no example '{name}' for {dataset}. The examples are, {known}.")
    place, recipe = FOLDER / FOLDERS[dataset] / name, EXAMPLES[dataset][name]
    return Run(place).model_path if recipe.design is None else place.with_suffix(recipe.suffix)


def example_runs() -> dict[str, Run]:
    return {name: Run(example(name).parent) for name, each in TOWN_EXAMPLES.items() if each.design is None}


def rebuild_demo(names: Collection[str] = (), folder: Path = FOLDER, progress: Progress = no_progress) -> None:
    """Train the shipped models again, or those with these names. The old ones stay until all the new ones are done."""
    from spatialgan.workflows.arrangements import compare

    fresh = folder.with_name(f".{folder.name}-rebuilding")
    shutil.rmtree(fresh, ignore_errors=True)
    places = {f"{FOLDERS[data]}/{name}": (data, each) for data in EXAMPLES for name, each in EXAMPLES[data].items()}
    if unknown := set(names) - {*places, COMPARISON}:
        raise ModelError(f"There is no shipped model {min(unknown)}; they are {', '.join([*places, COMPARISON])}.")
    chosen = list(names or [*places, COMPARISON])
    for done, place in enumerate(chosen):
        progress(done / len(chosen), f"Training {place}")
        if place == COMPARISON:
            compare(DEMO, fresh / place)
        else:
            _make(*places[place], fresh / place)
    kept = {fresh / place for place, (_, each) in places.items() if each.keeps_snapshots}
    for run in runs_in(fresh):
        for leftover in (run.state_path, run.folder / ".lock", *([] if run.folder in kept else run.snapshots())):
            leftover.unlink(missing_ok=True)
    for place in chosen:
        shutil.rmtree(folder / place, ignore_errors=True)
    shutil.copytree(fresh, folder, dirs_exist_ok=True)
    shutil.rmtree(fresh)


def _make(data: str, recipe: Example, place: Path) -> None:
    from spatialgan.data.town import town_with
    from spatialgan.gan.loop import train
    from spatialgan.models.loading import load_model
    from spatialgan.models.native import save_model
    from spatialgan.workflows.demo_networks import Design, train_downscaler, train_house_rates, train_with_batch_norm

    dataset = load_dataset(data)
    if recipe.spoil:
        dataset = town_with(recipe.spoil(dataset.study.mosaic.total))
    if recipe.design is None:
        run = train(dataset, place, note=recipe.note, **recipe.settings)
        if recipe.reverses_classes:
            sampler = load_model(run.model_path)
            classes = sampler.card.inputs[0].classes[::-1]
            save_model(sampler.with_card(sampler.card.with_input(0, classes=classes)), run.model_path)
    elif recipe.suffix == ".pth":
        place.parent.mkdir(parents=True, exist_ok=True)
        train_with_batch_norm(place.with_suffix(recipe.suffix), **recipe.design)
    elif data == DEMO:
        train_house_rates(place, dataset, **recipe.design)
    else:
        train_downscaler(place, Design(**recipe.design))
