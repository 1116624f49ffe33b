"""The models that ship with the built-in town, and the recipe that rebuilds them."""

import shutil
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from spatialgan.gan.run import Run, runs_in
from spatialgan.records import Progress, no_progress

FOLDER = Path(__file__).parents[1] / "demo"


@dataclass(frozen=True)
class Example:
    note: str
    settings: dict[str, Any] = field(default_factory=dict)
    keeps_snapshots: bool = False
    reverses_classes: bool = False


FIRST = ("demo: flat",)  # the model that each built-in data set opens on
EXAMPLES = {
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
}


def example_runs() -> dict[str, Run]:
    return {name: Run(FOLDER / "examples" / name) for name in EXAMPLES}


def rebuild_demo(folder: Path = FOLDER, progress: Progress = no_progress) -> None:
    """Train every shipped model again. The old ones stay until all the new ones are done."""
    from spatialgan.gan.loop import train
    from spatialgan.models.loading import load_model
    from spatialgan.models.native import save_model
    from spatialgan.workflows.compare import compare

    fresh = folder.with_name(f".{folder.name}-rebuilding")
    shutil.rmtree(fresh, ignore_errors=True)
    for done, (name, example) in enumerate(EXAMPLES.items()):
        progress(done / len(EXAMPLES) / 2, f"Training '{name}'")
        run = train("demo", fresh / "examples" / name, note=example.note, **example.settings)
        if example.reverses_classes:
            generator = load_model(run.model_path)
            classes = generator.card.inputs[0].classes[::-1]
            save_model(generator.with_card(generator.card.with_input(0, classes=classes)), run.model_path)
    compare("demo", fresh / "comparison", progress=lambda share, doing: progress(0.5 + share / 2, doing))
    kept = {fresh / "examples" / name for name, example in EXAMPLES.items() if example.keeps_snapshots}
    for run in runs_in(fresh):
        for leftover in (run.state_path, run.folder / ".lock", *([] if run.folder in kept else run.snapshots())):
            leftover.unlink(missing_ok=True)
    folder.mkdir(exist_ok=True)
    for part in ("examples", "comparison"):
        shutil.rmtree(folder / part, ignore_errors=True)
        shutil.move(fresh / part, folder / part)
    fresh.rmdir()
