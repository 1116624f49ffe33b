"""The manual's examples run, and its thresholds are the code's."""

import re
import shlex
import tomllib
from pathlib import Path

import pytest

import spatialgan
from spatialgan import Card, Thresholds
from spatialgan.data.spec import DatasetSpec
from spatialgan.diagnostics.suite import KINDS
from tests.making import run_here

DOCS = Path(__file__).parents[1] / "docs"
EXAMPLES = [
    pytest.param(language, code, id=f"{page.stem}-{language}")
    for page in sorted(DOCS.glob("*.md"))
    for language, code in re.findall(r"```(python|sh|toml)\n(.*?)```", page.read_text("utf-8"), re.DOTALL)
]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("language", "code"), EXAMPLES)
def test_example(language, code, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    if language == "python":
        exec(code, {})
    elif language == "toml":
        assert (Card if "[[inputs]]" in code else DatasetSpec).model_validate(tomllib.loads(code))
    else:
        for line in code.splitlines():
            done = run_here(*shlex.split(line)[1:])
            assert done.returncode == 0, done.stdout + done.stderr


def test_the_gallery_has_every_kind_of_finding():
    assert set(re.findall(r"^### (.*)", (DOCS / "gallery.md").read_text("utf-8"), re.MULTILINE)) == {*KINDS, "broken"}


def test_the_reference_has_every_public_name():
    listed = re.findall(r"^::: \S+\.(\w+)", (DOCS / "api.md").read_text("utf-8"), re.MULTILINE)
    assert set(spatialgan.__all__) - set(listed) == set()


def test_every_threshold_is_documented_with_its_value():
    page = (DOCS / "statistics.md").read_text("utf-8")
    assert [name for name, value in Thresholds() if f"`{name}` = {value}" not in page] == []
