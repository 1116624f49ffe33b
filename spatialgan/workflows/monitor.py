"""Diagnosing a live module while it trains, and reading back what that saved."""

import math
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from spatialgan import limits
from spatialgan.data.loading import DatasetLike, load_dataset
from spatialgan.diagnostics.diagnosis import Diagnosis, diagnose_sampler
from spatialgan.diagnostics.suite import KINDS
from spatialgan.diagnostics.thresholds import DEFAULT_THRESHOLDS, Thresholds
from spatialgan.errors import ModelError
from spatialgan.models.fit import require_fit
from spatialgan.models.loading import CardLike, card_file, load_card, load_model
from spatialgan.storage import write_whole

SUFFIX = ".diagnosis.json"
DEFAULT_FOLDER = "spatialgan-monitor"
SCORES = ("skill", "skill_over_interpolation", "crps", "crps_4", "crps_16", "spread_skill")


class Monitor:
    """Call it with the live module every so many steps. It returns flat metrics, and saves each diagnosis in `folder`.

    The module is run in eval mode unless the card has a `mode`. Its weights, mode, running statistics and the random
    generators are left as they were. Every call uses the same tiles and noise, so a change is the model's own. With
    no `folder`, a new one is made under ./spatialgan-monitor.
    """

    def __init__(
        self,
        dataset: DatasetLike,
        card: CardLike,
        folder: str | Path | None = None,
        *,
        seed: int = 0,
        thresholds: Thresholds = DEFAULT_THRESHOLDS,
        prefix: str = "spatialgan/",
    ) -> None:
        self.dataset, given, written = load_dataset(dataset), load_card(card), card_file(card)
        require_fit(given, self.dataset)  # now, not an hour into the training
        self.card = given.model_copy(update={"mode": given.mode or "eval"})
        self.card_folder = (written.parent if written else Path()).absolute()
        self.folder = Path(folder).expanduser().absolute() if folder else None
        self.seed, self.thresholds, self.prefix = seed, thresholds, prefix
        self.latest: Diagnosis | None = None
        self.calls = 0

    def __call__(self, model: Callable[..., Any], step: int | None = None) -> dict[str, float]:
        """With no `step`, the calls are numbered from 0. A metric that cannot be measured is left out."""
        from spatialgan.models.adapters.borrowing import own_randomness

        step, self.calls = self.calls if step is None else int(step), self.calls + 1
        with own_randomness(self.seed):
            sampler = replace(load_model(model, self.card), step=step, card_folder=self.card_folder)
            self.latest = diagnose_sampler(sampler, self.dataset, self.seed, self.thresholds)
        self.folder = self.folder or _new_folder()
        write_whole(self.folder / f"step-{step:07d}{SUFFIX}", self.latest.model_dump_json())
        return {self.prefix + name: value for name, value in metrics_of(self.latest).items()}

    def __repr__(self) -> str:
        latest = (
            f"{self.latest.verdict} at step {self.latest.step}, in {self.folder}" if self.latest else "not called yet"
        )
        return f"<Monitor on {self.dataset.name}: {latest}>"


def _new_folder() -> Path:
    Path(DEFAULT_FOLDER).mkdir(exist_ok=True)
    return Path(tempfile.mkdtemp(prefix=time.strftime("%Y%m%d-%H%M%S-"), dir=DEFAULT_FOLDER)).absolute()


def metrics_of(diagnosis: Diagnosis) -> dict[str, float]:
    faults = {fault.kind for fault in diagnosis.faults}
    metrics = {"healthy": float(diagnosis.ok), "faults": len(faults)}
    metrics |= {name: getattr(diagnosis.scores, name) for name in SCORES}
    if conditioning := diagnosis.conditioning:
        metrics |= {"gain": conditioning.gain, "noise_ratio": conditioning.noise.ratio}
        metrics |= {f"gain_by_covariate/{use.name}": use.response.gain for use in conditioning.covariates}
    metrics |= {f"fault/{kind}": kind in faults for kind in ("broken", *KINDS)}
    return {name: float(value) for name, value in metrics.items() if math.isfinite(value)}


def is_saved_diagnosis(path: Path) -> bool:
    return path.name.endswith(SUFFIX)


def saved_diagnosis(path: Path) -> Diagnosis:
    try:
        limits.require_within(path.stat().st_size, 64 * limits.SETTINGS_BYTES, f"The size of {path.name}", ModelError)
        diagnosis = Diagnosis.model_validate_json(path.read_bytes())
    except (OSError, ValidationError) as error:
        raise ModelError(f"{path.name} is not a diagnosis that Monitor saved, or it is damaged.") from error
    note = f"Monitor saved this during training, on the data set '{diagnosis.dataset}'. It holds no weights."
    return diagnosis.model_copy(update={"model": str(path), "assumptions": (note, *diagnosis.assumptions)})
