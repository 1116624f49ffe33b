"""What a user asks `generate` for, checked before any work is done."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field, model_validator

from spatialgan import limits
from spatialgan.data.targets import Categorical, Count, Target
from spatialgan.errors import OutputError
from spatialgan.generation.totals import LARGEST_TOTAL
from spatialgan.parsing import validated
from spatialgan.records import Settings
from spatialgan.storage import require_new

UserPath = Annotated[Path, AfterValidator(Path.expanduser)]
SUFFIXES = {"out": (".tif", ".tiff", ".nc"), "points": (".csv", ".gpkg")}


class Request(Settings):
    out: UserPath
    points: UserPath | None
    zones: UserPath | None
    samples: int = Field(ge=1, le=limits.SAMPLES)
    seed: int = Field(ge=0, lt=2**32)
    quantiles: tuple[Annotated[float, Field(ge=0, le=1)], ...] | None
    total: float | None = Field(gt=0, lt=LARGEST_TOTAL)
    zone_totals: str | None
    window: int | None = Field(ge=1)
    audit: bool

    @model_validator(mode="after")
    def _possible(self) -> Self:
        for name, suffixes in SUFFIXES.items():
            if (path := getattr(self, name)) and path.suffix.lower() not in suffixes:
                raise ValueError(f"The name for --{name} must end in {' or '.join(suffixes)}, unlike {path.name}")
        if self.quantiles is not None and (self.points or self.samples < 2):
            raise ValueError("A summary needs several samples, and has no points")
        if self.quantiles is not None and self.audit:
            raise ValueError("A report audits samples, so it cannot go with a mean or quantiles")
        if bool(self.zones) != bool(self.zone_totals) and not (self.zones and self.audit):
            raise ValueError("Give --zones FILE together with --zone-totals COLUMN, or with --report")
        if self.total and self.zone_totals:
            raise ValueError("Give one total or totals by zone, not both")
        return self

    @classmethod
    def checked(cls, **values: Any) -> "Request":
        return validated(cls, values, "Cannot generate", OutputError)

    @property
    def outputs(self) -> list[Path]:
        return [path for path in (self.out, self.points) if path]

    @property
    def has_totals(self) -> bool:
        return bool(self.total or self.zone_totals)

    @property
    def needs_counts(self) -> bool:
        return self.has_totals or bool(self.points)

    def require_new(self, overwrite: bool, inputs: Sequence[Path]) -> None:
        for path in self.outputs:
            require_new(path, overwrite, [*inputs, self.zones])

    def require_suits(self, target: Target) -> None:
        if self.needs_counts and not isinstance(target, Count):
            raise OutputError(
                f"Points and totals need counts, and these samples are {target.kind}; "
                'leave them out, or set the target\'s kind to "count" if it adds up over cells.'
            )
        if self.quantiles is not None and isinstance(target, Categorical):
            raise OutputError("Classes have no mean or quantiles; write the samples themselves.")
