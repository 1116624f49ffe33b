"""What a diagnostic says, and the one rule for when that is a fault."""

from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np
from pydantic import Field

from spatialgan.data.windows import Window
from spatialgan.diagnostics.thresholds import Thresholds
from spatialgan.records import Result
from spatialgan.stats.arithmetic import figures
from spatialgan.stats.resampling import Estimate

Severity = Literal["fault", "note", "undecided", "sound", "skipped"]
SEVERITIES: tuple[Severity, ...] = ("fault", "note", "undecided", "sound", "skipped")
SHOWN = 64  # the side of a picture of cells


class Size(Result):
    """A number with its confidence interval."""

    value: float  # the estimate
    low: float  # the interval's lower end
    high: float  # its upper end
    unit: str  # the words that follow the number

    @classmethod
    def of(
        cls, estimate: Estimate, unit: str, thresholds: Thresholds, scale: Callable[[Any], Any] = np.asarray
    ) -> "Size":
        """`scale` takes the estimate to the units that people read."""
        low, high = sorted(float(scale(end)) for end in estimate.interval(thresholds.interval))
        return cls(value=float(scale(estimate.value)), low=low, high=high, unit=unit)

    @classmethod
    def of_mean(
        cls, values: np.ndarray, unit: str, thresholds: Thresholds, scale: Callable[[Any], Any] = np.asarray
    ) -> "Size":
        """The mean of a few independent values, such as one for each tile."""
        means = np.random.default_rng(0).choice(values, (thresholds.resamples, len(values))).mean(1)
        low, high = scale(np.quantile(means, [(1 - thresholds.interval) / 2, (1 + thresholds.interval) / 2]))
        return cls(value=float(scale(values.mean())), low=low, high=high, unit=unit)

    def __str__(self) -> str:
        sign = "%" * self.unit.startswith("%")
        value, low, high = (figures(each) + sign for each in (self.value, self.low, self.high))
        return f"{value}{f' ({low} to {high})' * (low != high)} {self.unit.removeprefix(sign).strip()}"


class Series(Result):
    """One line of a chart."""

    name: str  # for the legend
    values: tuple[float, ...]  # one for each label
    low: tuple[float, ...] = ()  # the lower ends of their intervals, if they have any
    high: tuple[float, ...] = ()  # the upper ends


class Chart(Result):
    """The generated values beside what they should be, at a few labelled places."""

    x_title: str = ""  # with none, the places have no order
    y_title: str  # what the values are
    labels: tuple[str, ...]  # of the places
    generated: Series  # the model's values
    reference: Series | None = None  # what they should be
    logarithmic: bool = False  # whether the values need a log axis


class Image(Result):
    """A small grid of values. It never holds the observed data, which reports leave out."""

    title: str  # what it shows
    unit: str  # of the values
    cells: tuple[tuple[float, ...], ...]  # row by row, with NaN where there is none
    origin: tuple[int, int] | None = None  # the first row's and column's place on the axes, where that means something
    x_title: str = ""  # what the columns are
    y_title: str = ""  # what the rows are

    @classmethod
    def of_tile(cls, title: str, unit: str, cells: np.ndarray, window: Window) -> "Image":
        """The part of a tile that holds the largest value, if the whole would be too large to keep."""
        peak = np.unravel_index(np.nan_to_num(np.abs(cells)).argmax(), cells.shape)
        row, column = (
            max(0, min(int(at) - SHOWN // 2, size - SHOWN)) for at, size in zip(peak, cells.shape, strict=True)
        )
        shown, origin = (
            cls.rounded(cells[row : row + SHOWN, column : column + SHOWN]),
            (window.row + row, window.column + column),
        )
        return cls(title=title, unit=unit, cells=shown, origin=origin, x_title="column", y_title="row")

    @staticmethod
    def rounded(cells: np.ndarray) -> tuple[tuple[float, ...], ...]:
        return tuple(tuple(float(f"{value:.3g}") for value in row) for row in cells.tolist())


class Finding(Result):
    """One diagnostic's answer. A fault has clear evidence and a size that matters; a note has only the evidence."""

    kind: str  # one of those in the gallery of findings
    severity: Severity  # fault or note; among the checks, undecided, sound or skipped
    summary: str  # in plain words; the first sentence is the headline
    covariate: str | None = None  # the one that it is about, if any
    band: str | None = None  # of the target, where it has several
    size: Size | None = None  # how large it is, with an interval
    picture: Chart | Image | None = None  # the evidence
    cause: str = ""  # the likely one
    remedy: str = ""  # what to change
    code: str = ""  # the lines to change in a pix2pix-style loop, for a model that was not trained here
    explained_by: str | None = None  # the kind of an earlier fault of which this is a consequence
    # For finding the root cause, and not saved:
    repair: float | None = Field(default=None, exclude=True)  # the squared error that undoing it would remove
    symptom: bool = Field(default=False, exclude=True)  # it lacks the signature that it has as a cause
    of_surroundings: bool = Field(default=False, exclude=True)  # a missed effect that blur would also bring about
    ahead_of: tuple[str, ...] = Field(default=(), exclude=True)  # kinds that usually lead, but here follow from it
    open_question: bool = Field(default=False, exclude=True)  # it may be a large fault, so the model is not healthy

    def __repr__(self) -> str:
        return f"<{self.severity} {self.kind}: {self.summary}>"

    @property
    def is_fault(self) -> bool:
        return self.severity == "fault"


def percent(share: Any) -> Any:
    return 100 * np.asarray(share)


def skipped(kind: str, reason: str) -> Finding:
    return Finding(kind=kind, severity="skipped", summary=reason)


def not_run(kind: str, error: Exception) -> Finding:
    summary = f"This diagnostic could not be run: {type(error).__name__}: {error}"
    return Finding(kind=kind, severity="undecided", summary=summary, open_question=True)


def severity_of(clear: bool, size: float, tolerance: float, thresholds: Thresholds) -> Severity:
    if not clear:
        return "undecided" if size > tolerance else "sound"
    return "fault" if size > tolerance else "note" if size > thresholds.note_share * tolerance else "sound"


def judge(
    deviations: Estimate,
    tolerance: np.ndarray | float,
    thresholds: Thresholds,
    tries: int = 1,
    two_sided: bool = True,
) -> tuple[Severity, int]:
    """The worst of some deviations that should all be 0, and its position. `tries` counts tests like these."""
    deviations = Estimate(*map(np.atleast_1d, (deviations.value, deviations.error, deviations.freedom)))
    sizes = np.abs(deviations.value) if two_sided else deviations.value
    clear = sizes > deviations.reach(1 - thresholds.check_alpha / (tries * len(sizes)))
    multiples = sizes / tolerance
    severities = [severity_of(sure, multiple, 1, thresholds) for sure, multiple in zip(clear, multiples, strict=True)]
    worst = min(range(len(sizes)), key=lambda at: (SEVERITIES.index(severities[at]), -multiples[at]))
    return severities[worst], worst


def is_in_doubt(severity: Severity, deviation: Estimate, thresholds: Thresholds) -> bool:
    """Whether a deviation that would matter is too likely to be passed over, though not clear."""
    return severity == "undecided" and bool(abs(deviation.value) > deviation.reach(1 - thresholds.doubt_alpha))


def worst_of(findings: Sequence[Finding]) -> Finding:
    return min(
        findings,
        key=lambda each: (
            not each.is_fault,
            not each.open_question,
            SEVERITIES.index(each.severity),
            -(each.repair or 0),
        ),
    )


def against(
    generated: Estimate | np.ndarray,
    reference: np.ndarray,
    difference: Estimate,
    thresholds: Thresholds,
    scale: Callable[[Any], Any] = np.asarray,
    name: str = "observed",
) -> dict[str, Any]:
    """A chart's two series. The band around the reference is where a right model would fall."""
    values = generated.value if isinstance(generated, Estimate) else generated
    reach = difference.reach(thresholds.interval)
    low, high = scale(reference - reach), scale(reference + reach)
    return {
        "generated": Series(name="generated", values=tuple(scale(values))),
        "reference": Series(name=name, values=tuple(scale(reference)), low=tuple(low), high=tuple(high)),
    }
