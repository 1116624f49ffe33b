"""Diagnoses on disk, keyed by the content of everything that they depend on."""

from contextlib import suppress
from functools import cache
from pathlib import Path

from pydantic import ValidationError

from spatialgan.diagnostics.diagnosis import Diagnosis
from spatialgan.errors import OutputError
from spatialgan.storage import fingerprint, workspace_folder, write_whole


@cache
def code_fingerprint() -> str:
    """Any change to the measuring code retires every stored result."""
    package = Path(__file__).parents[1]
    sources = sorted(
        path
        for part in ("stats", "data", "models", "diagnostics", "workflows")
        for path in (package / part).rglob("*.py")
    )
    return fingerprint(*(path.read_bytes() for path in sources))


def _path(key: str) -> Path:
    return workspace_folder() / "cache" / f"{fingerprint(key, code_fingerprint())}.diagnosis.json"


def recall(key: str | None) -> Diagnosis | None:
    with suppress(OSError, ValidationError):
        return Diagnosis.model_validate_json(_path(key).read_bytes()) if key else None
    return None


def remember(key: str | None, diagnosis: Diagnosis) -> None:
    # A model may break for passing reasons, such as a busy machine; and a full disk only costs the cache.
    if key and diagnosis.verdict != "broken" and not diagnosis.cut_short:
        with suppress(OutputError):
            write_whole(_path(key), diagnosis.model_dump_json())
