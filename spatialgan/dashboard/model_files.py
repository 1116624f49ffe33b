"""A model's files together: copied under another card, or packed for a download."""

import io
import shutil
import zipfile
from pathlib import Path

from spatialgan.dashboard import results, widgets
from spatialgan.dashboard.state import visit
from spatialgan.dashboard.workspace import Entry, is_upload
from spatialgan.models.card import Card
from spatialgan.models.files import data_files
from spatialgan.models.loading import card_beside, load_model
from spatialgan.models.native import is_native, save_model
from spatialgan.storage import write_whole


def _parts(path: Path, card: Card) -> tuple[list[Path], Card]:
    """The files that an external model needs, and its card for when they lie side by side."""
    files = [path, *data_files(path)]
    if not card.training_region:
        return files, card
    region = path.parent / (Path(card.training_region).name if is_upload(path) else card.training_region)
    return files + [region] * region.is_file(), card.model_copy(update={"training_region": region.name})


def add_with_card(path: Path, card: Card, name: str) -> Entry:
    """A copy of a model that works by itself under another card. The original is never touched."""
    here = visit()
    files, card = _parts(path, card)
    here.workspace.quota.require_room(sum(file.stat().st_size for file in files))
    with here.workspace.adding("uploads", name, here.data) as entry:
        if is_native(path):
            save_model(load_model(path).with_card(card), entry.path / path.name)
        else:
            for file in files:
                shutil.copyfile(file, entry.path / file.name)
            write_whole((entry.path / path.name).with_suffix(".toml"), card.as_toml())
    return entry


def keep_card(path: Path, card: Card) -> str | None:
    """Returns the key of the model that now has it. Only an upload is changed in place; any other is copied."""
    here = visit()
    key = here.catalogue.key_of(path)
    if not is_upload(path):
        return add_with_card(path, card, f"{here.catalogue.name(key or path.name)} with its card").key
    write_whole(path.with_suffix(".toml"), card.as_toml())
    return key


def packed(path: Path, card: Card) -> bytes:
    files, card = _parts(path, card)
    with zipfile.ZipFile(archive := io.BytesIO(), "w") as zipped:
        for file in files:
            zipped.write(file, file.name)
        zipped.writestr(f"{path.stem}.toml", card.as_toml())
    return archive.getvalue()


def model_download(path: Path) -> None:
    """One file that works as the page shows it. An external model's fix lies in its card, so the two go together."""
    here = visit()
    name = Path(here.catalogue.name(here.model or "")).stem
    if results.is_external(path) and card_beside(path) and (card := results.card_of(path)):
        widgets.download("Model with its card", lambda: packed(path, card), f"{name}.zip")
    elif results.is_runnable(path):
        widgets.download("Model", path.read_bytes, name + path.suffix)
