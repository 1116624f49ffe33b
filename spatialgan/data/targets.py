"""What a model generates: counts, continuous values or classes. No diagnostic asks which of them it has."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal

import numpy as np

from spatialgan.stats.arithmetic import figures, ratio

TargetKind = Literal["count", "continuous", "categorical"]
JUDGED_CLASSES = 8


@dataclass(frozen=True)
class Target:
    """The methods here serve values of any sign and offset. `unit` is the size that effects are measured against."""

    kind: ClassVar[TargetKind]
    adds_up: ClassVar[bool] = False  # a cell holds an amount, which grows with its area and is 0 where there is none
    proportional: ClassVar[bool] = False  # effects multiply the mean
    ordered: ClassVar[bool] = True  # values can be averaged
    bands: tuple[str, ...]
    units: str | None = None
    inferred: bool = False  # the kind was read off the values, not declared

    def physical(self, values: np.ndarray) -> np.ndarray:
        """A model's decoded output, brought into the range that this kind of target has."""
        return values

    def for_band(self, values: np.ndarray) -> "Target":
        """How one band is judged, given its observed values."""
        return self

    @property
    def judged_bands(self) -> tuple[str, ...]:
        return self.bands

    def judged(self, values: np.ndarray) -> np.ndarray:
        """(..., bands, rows, columns) to the bands whose means and spreads are compared."""
        return values

    def exposure(self, area: np.ndarray) -> np.ndarray:
        return area if self.adds_up else np.ones_like(area)

    def unit(self, values: np.ndarray, weights: np.ndarray) -> float:
        mean = np.average(values, weights=weights)
        return float(np.sqrt(np.average(np.square(values - mean), weights=weights)))

    def origin(self, mean: float) -> float:
        """What is taken off before the baseline is fitted, so that an offset costs no precision."""
        return mean

    def regression(self, penalty: float, cells: int) -> Any:
        """The baseline's estimator, with a ridge penalty on the sum over cells."""
        from sklearn.linear_model import Ridge

        return Ridge(penalty, solver="cholesky")

    def inverse_link(self, linear: np.ndarray) -> np.ndarray:
        return linear

    def link_slope(self, mean: np.ndarray) -> np.ndarray:
        return np.ones_like(mean)

    def scale(self, mean: Any, unit: Any) -> Any:
        """What a difference around `mean` is divided by."""
        return unit

    def levelled(self, values: np.ndarray, own_mean: Any, wanted_mean: Any) -> np.ndarray:
        """Values moved to another overall level, with their pattern kept."""
        return values + (wanted_mean - own_mean)

    def bias(self, generated: Any, observed: Any, unit: float) -> Any:
        return (generated - observed) / unit

    def bias_in_units(self, bias: Any, unit: float) -> tuple[Any, str]:
        return bias * unit, f"{self.units or 'units'} above the observed mean"

    def stabilised(self, values: np.ndarray) -> np.ndarray:
        """On a scale where large and small values vary about equally."""
        return values

    def contrast(self, curve: np.ndarray, mean: float, floor: float) -> np.ndarray:
        """A centred response curve on the scale of the link."""
        return curve

    def redrawn(self, observed: np.ndarray, expected: np.ndarray, donors: np.ndarray) -> np.ndarray:
        """Samples of the baseline: each cell takes what its donor, a cell like it, left unexplained."""
        return expected + (observed - expected)[donors]

    def amount(self, value: float) -> str:
        return f"{figures(value, 4)} {self.units or ''}".strip()

    @property
    def axis_title(self) -> str:
        return f"mean ({self.units})" if self.units else "mean"


@dataclass(frozen=True)
class Continuous(Target):
    kind = "continuous"

    def for_band(self, values: np.ndarray) -> Target:
        spread = values.std()
        piles_up_at_zero = 0 <= values.min() < 0.05 * spread and np.quantile(values, 0.25) < 0.3 * spread
        return Intensity(self.bands, self.units, self.inferred) if piles_up_at_zero else self


@dataclass(frozen=True)
class Count(Target):
    """Amounts that add up over cells and are never negative. They may be fractions, as gridded people are."""

    kind = "count"
    adds_up = True
    proportional = True

    def physical(self, values: np.ndarray) -> np.ndarray:
        return np.maximum(values, 0)

    def unit(self, values: np.ndarray, weights: np.ndarray) -> float:
        return float(np.average(values, weights=weights))

    def origin(self, mean: float) -> float:
        return 0.0

    def regression(self, penalty: float, cells: int) -> Any:
        from sklearn.linear_model import PoissonRegressor

        return PoissonRegressor(alpha=penalty / cells, solver="newton-cholesky", tol=1e-3, max_iter=30)

    def inverse_link(self, linear: np.ndarray) -> np.ndarray:
        return np.exp(linear.clip(-30, 30))

    def link_slope(self, mean: np.ndarray) -> np.ndarray:
        return mean

    def scale(self, mean: Any, unit: Any) -> Any:
        return mean

    def levelled(self, values: np.ndarray, own_mean: Any, wanted_mean: Any) -> np.ndarray:
        return values * ratio(wanted_mean, np.abs(own_mean)).astype(values.dtype)

    def bias(self, generated: Any, observed: Any, unit: float) -> Any:
        return np.log((np.maximum(generated, 0) + 1e-6 * unit) / (observed + 1e-6 * unit))

    def bias_in_units(self, bias: Any, unit: float) -> tuple[Any, str]:
        return np.exp(np.minimum(bias, 50)), "times the observed total"

    def stabilised(self, values: np.ndarray) -> np.ndarray:
        return np.sqrt(np.maximum(values, 0))

    def contrast(self, curve: np.ndarray, mean: float, floor: float) -> np.ndarray:
        return np.log(np.maximum(curve + 1, 0) + floor)

    def redrawn(self, observed: np.ndarray, expected: np.ndarray, donors: np.ndarray) -> np.ndarray:
        return observed[donors]

    def amount(self, value: float) -> str:
        return f"{figures(value)} {self.units + ' ' if self.units else ''}per cell"

    @property
    def axis_title(self) -> str:
        return "mean per cell"


@dataclass(frozen=True)
class Intensity(Count):
    """A continuous band that piles up at 0, as rain does. Its effects multiply, but it does not grow with a cell."""

    kind: ClassVar[TargetKind] = "continuous"  # type: ignore[assignment]
    adds_up = False

    def physical(self, values: np.ndarray) -> np.ndarray:
        return values

    amount = Target.amount
    axis_title = Target.axis_title


@dataclass(frozen=True)
class Categorical(Target):
    """One band of class codes. Each of the commonest classes is judged as a band of 0 and 1, and the rest as one."""

    kind = "categorical"
    ordered = False
    legend: Mapping[int, str] = field(default_factory=dict)  # every class that the data has, from the commonest down

    @property
    def _codes(self) -> list[int]:
        codes = list(self.legend)
        return codes[1:] if len(codes) == 2 else codes[:JUDGED_CLASSES]  # one of two classes says it all

    @property
    def judged_bands(self) -> tuple[str, ...]:
        return (*(self.legend[code] for code in self._codes), *["other classes"] * (len(self.legend) > JUDGED_CLASSES))

    def judged(self, values: np.ndarray) -> np.ndarray:
        marks = values == np.array(self._codes, np.float32)[:, None, None]
        if len(self.legend) > JUDGED_CLASSES:
            marks = np.concatenate([marks, ~marks.any(-3, keepdims=True)], -3)
        return marks.astype(np.float32)

    def unit(self, values: np.ndarray, weights: np.ndarray) -> float:
        share = np.average(values, weights=weights)
        return float(np.sqrt(share * (1 - share)))

    def origin(self, mean: float) -> float:
        return 0.0

    def regression(self, penalty: float, cells: int) -> Any:
        from sklearn.linear_model import LogisticRegression

        return LogisticRegression(C=1 / penalty, solver="newton-cholesky", tol=1e-3, max_iter=30)

    def inverse_link(self, linear: np.ndarray) -> np.ndarray:
        return 1 / (1 + np.exp(-linear.clip(-30, 30)))

    def link_slope(self, mean: np.ndarray) -> np.ndarray:
        return mean * (1 - mean)

    def bias_in_units(self, bias: Any, unit: float) -> tuple[Any, str]:
        return 100 * bias * unit, "percentage points above the observed share"

    def contrast(self, curve: np.ndarray, mean: float, floor: float) -> np.ndarray:
        shares = (mean + curve * np.sqrt(mean * (1 - mean))).clip(0, 1)
        return np.log((shares + floor * mean + 1e-9) / (1 - shares + floor * (1 - mean) + 1e-9))

    def redrawn(self, observed: np.ndarray, expected: np.ndarray, donors: np.ndarray) -> np.ndarray:
        return observed[donors]

    def amount(self, value: float) -> str:
        return f"{value:.1%} of cells"

    @property
    def axis_title(self) -> str:
        return "share of cells"
