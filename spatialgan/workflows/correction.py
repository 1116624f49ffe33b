"""Applying a data-path fix. The original is never touched."""

from pathlib import Path

from spatialgan.diagnostics.diagnosis import Diagnosis
from spatialgan.errors import ModelError, OutputError
from spatialgan.models.loading import load_model
from spatialgan.models.native import is_native, save_model
from spatialgan.storage import require_new, write_whole


def corrected_suffix(diagnosis: Diagnosis) -> str:
    """Our models carry their card inside, so a fix gives a new model; for any other it gives a new card."""
    path = Path(diagnosis.model)
    return ".safetensors" if path.is_file() and is_native(path) else ".toml"


def save_corrected(diagnosis: Diagnosis, path: str | Path, overwrite: bool = False, choice: int = 0) -> Path:
    """Save the corrected card or, for our own, the model. `choice` counts the fix's alternatives from 1."""
    path, fix, suffix = Path(path), diagnosis.data_path_fix, corrected_suffix(diagnosis)
    if fix is None:
        raise ModelError(f"No data-path fix was found for {Path(diagnosis.model).name}, so there is nothing to save.")
    if path.suffix.lower() != suffix:
        raise OutputError(f"The correction for {Path(diagnosis.model).name} is a {suffix} file, unlike {path.name}.")
    path, card = require_new(path, overwrite, [diagnosis.model]), (fix.card, *fix.alternative_cards)[choice]
    if suffix == ".toml":
        write_whole(path, card.as_toml())
    else:
        save_model(load_model(diagnosis.model).with_card(card), path)
    return path
