"""Read-only links. Each is a file, named by its token, that lists what the link opens."""

import re
import secrets
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from spatialgan.records import Result
from spatialgan.storage import workspace_folder, write_whole


class Share(Result):
    owner: Path
    shown: dict[str, dict[str, str]]  # for each part of the catalogue, its keys and what they stand for
    view: dict[str, Any]
    pages: tuple[str, ...] = ("diagnosis", "sweep", "collapse", "compare", "triage", "data", "train", "generate")
    observed: bool = True  # whether maps of the observed data are shown

    def save(self) -> str:
        """Returns the link's unguessable token."""
        token = secrets.token_urlsafe(24)
        write_whole(_path(token), self.model_dump_json())
        return token


def _path(token: str) -> Path:
    return workspace_folder() / "shares" / f"{token}.json"


def open_share(token: str) -> Share | None:
    try:
        return Share.model_validate_json(_path(token).read_bytes()) if re.fullmatch(r"[\w-]{32}", token) else None
    except (OSError, ValidationError):
        return None


def shares_of(owner: Path) -> dict[str, Share]:
    shares = {path.stem: open_share(path.stem) for path in _path("").parent.glob("*.json")}
    return {token: share for token, share in shares.items() if share and share.owner == owner}


def revoke(token: str) -> None:
    _path(token).unlink(missing_ok=True)
