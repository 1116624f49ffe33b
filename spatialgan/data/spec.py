"""The dataset file."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from spatialgan import limits
from spatialgan.data.targets import TargetKind
from spatialgan.parsing import did_you_mean
from spatialgan.records import AnyCase, FilePath, Settings

Kind = Literal["categorical", "continuous"]
Half = Annotated[Literal["left", "right", "top", "bottom"], AnyCase]
NoData = Annotated[float | Literal["none"], AnyCase]
Axes = tuple[Annotated[Literal["scene", "band", "row", "column"], AnyCase], ...]
# Keys that count towards a data set's fingerprint only where they are set, so that older runs still resume.
LATER_KEYS = {"half", "axes", "nodata", "units", "source", "licence"}


class Part(Settings):
    """How a gridded file is read."""

    half: Half | None = None
    axes: Axes | None = None
    nodata: NoData | None = None
    source: str | None = None
    licence: str | None = None

    @field_validator("axes")
    @classmethod
    def _each_once(cls, axes: tuple[str, ...] | None) -> tuple[str, ...] | None:
        if axes and (len(set(axes)) < len(axes) or ("row" in axes) != ("column" in axes)):
            raise ValueError("Name each dimension once, and both row and column or neither")
        return axes


class _Source(Part):
    band: int | None = Field(default=None, ge=1)
    variable: str | None = None
    layer: str | None = None


class RegionSpec(_Source):
    path: FilePath


class TargetSpec(_Source):
    path: FilePath | None = None
    x: str | None = None
    y: str | None = None
    crs: str | int | None = None
    weight: str | None = None
    category: str | None = None
    decimal: Literal[".", ","] | None = None
    cell_size: float | None = Field(default=None, gt=0)
    kind: Annotated[TargetKind, AnyCase] | None = None
    units: str | None = None
    legend: FilePath | None = None

    @model_validator(mode="after")
    def _has_a_use(self) -> Self:
        if self.path is None and not (
            self.model_fields_set and self.model_fields_set <= {"cell_size", "kind", "units"}
        ):
            raise ValueError("Give the target's path")
        if self.legend and self.kind not in (None, "categorical"):
            raise ValueError(f"A legend names classes, but the target's kind is {self.kind}")
        return self


class CovariateSpec(Part):
    name: str = Field(min_length=1, max_length=200)
    path: FilePath
    kind: Annotated[Kind, AnyCase]
    legend: FilePath | None = None
    band: int | None = Field(default=None, ge=1)
    variable: str | None = None
    provenance: Annotated[Literal["public", "audited"], AnyCase] | None = None
    units: str | None = None


class ForbiddenSpec(_Source):
    path: FilePath | None = None
    covariate: str | None = None
    classes: tuple[int, ...] = ()

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        if (self.path is None) == (self.covariate is None) or (self.covariate is None) == bool(self.classes):
            raise ValueError("Give either a path, or a covariate with its classes")
        return self


class DatasetSpec(Settings):
    name: str | None = None
    target: TargetSpec | None = None
    covariates: tuple[CovariateSpec, ...] = Field(min_length=1)
    forbidden: ForbiddenSpec | None = None
    region: RegionSpec | None = None

    @model_validator(mode="after")
    def _names_agree(self) -> Self:
        names = [covariate.name for covariate in self.covariates]
        if len(names) > limits.COVARIATES:
            raise ValueError(f"The number of covariates is {len(names)}, past the limit of {limits.COVARIATES}")
        for name in names:
            if names.count(name) > 1:
                raise ValueError(f"Two covariates are named '{name}'")
        if self.forbidden and (wanted := self.forbidden.covariate):
            if wanted not in names:
                raise ValueError(f"Forbidden names the unknown covariate '{wanted}'{did_you_mean(wanted, names)}")
            if self.covariates[names.index(wanted)].kind != "categorical":
                raise ValueError(f"Forbidden classes need a categorical covariate, and '{wanted}' is continuous")
        return self

    def paths(self) -> list[str]:
        """Every file that is named, as written."""
        named = [part.path for part in (self.target, *self.covariates, self.forbidden, self.region) if part]
        legends = [part.legend for part in (*self.covariates, self.target) if part]
        return [path for path in (*named, *legends) if path]

    def identity(self) -> str:
        def unset(part: Part | None, *more: str) -> set[str]:
            return {key for key in LATER_KEYS.union(more) if getattr(part, key, None) is None}

        left_out: dict[str, Any] = {"covariates": dict(enumerate(map(unset, self.covariates)))}
        left_out |= {"target": unset(self.target, "kind", "legend"), "region": unset(self.region)}
        return self.model_dump_json(exclude=left_out | {"forbidden": unset(self.forbidden)})
