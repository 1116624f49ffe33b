from pathlib import Path

import pytest

from spatialgan.errors import OutputError
from spatialgan.storage import remove_abandoned, replacing, require_new, write_whole


def names(folder):
    return sorted(path.name for path in folder.iterdir())


def test_an_input_is_no_output_under_any_spelling(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    source, store = tmp_path / "target.tif", tmp_path / "stack.zarr"
    source.touch()
    store.mkdir()
    Path("soft.tif").symlink_to(source)
    Path("hard.tif").hardlink_to(source)
    for spelling in ("target.tif", "stack.zarr/../target.tif", "~/target.tif", "soft.tif", "hard.tif", "stack.zarr/a"):
        with pytest.raises(OutputError, match="an input of this command"):
            require_new(spelling, True, [None, source, store])
    assert require_new("~/new.tif", False, [source, store]) == tmp_path / "new.tif"


def test_a_replaced_raster_loses_its_sidecars_and_nothing_else(tmp_path):
    for name in ("a.tif", "a.tif.ovr", "a.tif.aux.xml", "a.tif.MSK", "a.tif.notes", "b.tif.ovr"):
        (tmp_path / name).touch()
    with pytest.raises(ZeroDivisionError), replacing(tmp_path / "a.tif"):
        raise ZeroDivisionError
    assert len(names(tmp_path)) == 6
    write_whole(tmp_path / "a.tif", "new")
    assert names(tmp_path) == ["a.tif", "a.tif.notes", "b.tif.ovr"]


def test_only_abandoned_partial_files_are_removed(tmp_path):
    for name in (".partial-0123abcd.gpkg", ".partial-0123abcd.gpkg-journal", ".partial-0123abcd.lock", ".partial-mine"):
        (tmp_path / name).touch()
    with replacing(tmp_path / "out.tif") as partial:
        partial.write_text("still being written")
        remove_abandoned(tmp_path)
    assert names(tmp_path) == [".partial-mine", "out.tif"]


def test_a_file_that_is_open_for_a_moment_is_still_replaced(tmp_path, monkeypatch):
    replace, refusals = Path.replace, [PermissionError(13, "Access is denied")] * 2

    def as_on_windows(source, destination):
        if refusals:
            raise refusals.pop()
        return replace(source, destination)

    monkeypatch.setattr(Path, "replace", as_on_windows)
    write_whole(tmp_path / "status.json", "new")
    assert (tmp_path / "status.json").read_text() == "new"
