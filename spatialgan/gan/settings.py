"""What a user chooses about a run."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from spatialgan.errors import RunError
from spatialgan.models.card import Arrangement
from spatialgan.parsing import validated
from spatialgan.records import AnyCase, Settings

DEFAULT_STEPS = 1000
DEFAULT_MISMATCH_WEIGHT = 0.25
DEFAULT_PAIRED_WEIGHT = 100.0


class TrainSettings(Settings):
    arrangement: Annotated[Arrangement, AnyCase] = "projection"
    projection: Annotated[Literal["per-cell", "pooled"], AnyCase] = "per-cell"
    mismatch_weight: float = Field(default=DEFAULT_MISMATCH_WEIGHT, ge=0)
    paired_weight: float = Field(default=DEFAULT_PAIRED_WEIGHT, ge=0)
    paired_loss: Annotated[Literal["likelihood", "l1"], AnyCase] = "likelihood"
    conditional: bool = True
    places: bool = True  # in a stack on one grid, each cell may get weights of its own
    holdout: float = Field(default=0.12, ge=0, le=0.5)
    seed: int = Field(default=0, ge=0, lt=2**32)
    steps: int | None = Field(default=None, ge=1)
    seconds: float | None = Field(default=None, gt=0)

    @model_validator(mode="before")
    @classmethod
    def _defaults_by_arrangement(cls, values: dict[str, Any]) -> dict[str, Any]:
        values = {key: value for key, value in values.items() if value is not None}
        if str(values.get("arrangement")).lower() == "generator-only":
            values = {"mismatch_weight": 0.0, "paired_weight": 0.0} | values
        return values if "seconds" in values else {"steps": DEFAULT_STEPS} | values

    @model_validator(mode="after")
    def _possible(self) -> Self:
        if self.steps and self.seconds:
            raise ValueError("Give steps or seconds, not both")
        if self.arrangement == "generator-only" and self.mismatch_weight:
            raise ValueError("A discriminator that never sees the condition cannot use mismatched pairs")
        return self

    @classmethod
    def checked(cls, **values: Any) -> "TrainSettings":
        return validated(cls, values, "The run", RunError)

    @classmethod
    def like(cls, earlier: dict[str, Any], changes: dict[str, Any]) -> "TrainSettings":
        """An earlier run's settings with a remedy's changes, in which None stands for the default."""
        return cls.checked(**{key: value for key, value in earlier.items() if key in cls.model_fields} | changes)

    @property
    def supervised(self) -> bool:
        """Whether parts may be fitted to the covariates directly. Otherwise they would do the discriminator's work."""
        return self.fits_likelihood and self.conditional

    @property
    def fits_likelihood(self) -> bool:
        return self.paired_weight > 0 and self.paired_loss == "likelihood"
