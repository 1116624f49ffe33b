"""The dataset file."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from spatialgan import limits
from spatialgan.parsing import did_you_mean
from spatialgan.records import AnyCase, FilePath, Settings

Kind = Literal["categorical", "continuous"]


class _Source(Settings):
    """Which part of a file is meant."""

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

    @model_validator(mode="after")
    def _has_a_use(self) -> Self:
        if self.path is None and self.model_fields_set != {"cell_size"}:
            raise ValueError("Give the target's path")
        return self


class CovariateSpec(Settings):
    name: str = Field(min_length=1, max_length=200)
    path: FilePath
    kind: Annotated[Kind, AnyCase]
    legend: FilePath | None = None
    band: int | None = Field(default=None, ge=1)
    variable: str | None = None
    provenance: Annotated[Literal["public", "audited"], AnyCase] | None = None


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
    covariates: tuple[CovariateSpec, ...] = Field(min_length=1, max_length=limits.COVARIATES)
    forbidden: ForbiddenSpec | None = None
    region: RegionSpec | None = None

    @model_validator(mode="after")
    def _names_agree(self) -> Self:
        names = [covariate.name for covariate in self.covariates]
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
        return [path for path in (*named, *(covariate.legend for covariate in self.covariates)) if path]
