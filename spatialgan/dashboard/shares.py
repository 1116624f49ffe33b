"""Read-only links. Each is a file, named by its token, that lists what the link opens."""

import json
import re
import secrets
from dataclasses import asdict
from pathlib import Path
from typing import Any

from spatialgan.dashboard.catalogue import Catalogue
from spatialgan.errors import DataError
from spatialgan.storage import workspace_folder, write_whole


def _shares_folder() -> Path:
    return workspace_folder() / "shares"


def save_share(owner: Path, shown: Catalogue, view: dict[str, Any]) -> str:
    """An unguessable token for reading just these things, with the view to open them in."""
    token = secrets.token_urlsafe(24)
    stored = {"owner": str(owner), "shown": asdict(shown), "view": view}
    write_whole(_shares_folder() / f"{token}.json", json.dumps(stored, default=str))
    return token


def revoke_shares(owner: Path) -> None:
    for share in _shares_folder().glob("*.json"):
        if json.loads(share.read_text())["owner"] == str(owner):
            share.unlink()


def open_share(token: str) -> tuple[Catalogue, dict[str, Any]]:
    path = _shares_folder() / f"{token}.json"
    if not re.fullmatch(r"[\w-]{32}", token) or not path.is_file():
        raise DataError("This share link is not known here; it may have been cleared.")
    stored = json.loads(path.read_text())
    datasets = stored["shown"].pop("datasets")
    return Catalogue(
        datasets,
        **{part: {name: Path(place) for name, place in named.items()} for part, named in stored["shown"].items()},
    ), stored["view"]
