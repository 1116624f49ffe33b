"""Cards that disagree with their network, and the search that mends them."""

import numpy as np
import pytest
import torch
from torch import nn

import spatialgan
from benchmarks.verdicts import subject_of
from tests.making import TOWN_CARD, TownProcess

CARD = spatialgan.Card(**TOWN_CARD)
WRONG = {
    "class order": CARD.with_input(0, classes=(2, 3, 4, 5, 1)),
    "sign": CARD.with_input(1, std=-600.0),
    "band order": CARD.model_copy(update={"inputs": CARD.inputs[::-1]}),
    "orientation": CARD.with_input(0, orientation="flip-rows"),
    "output coding": CARD.with_output(transform="sqrt"),
}


@pytest.fixture(scope="module")
def subject():
    return subject_of("classes and a slope", 50)


@pytest.mark.parametrize("kind", WRONG)
def test_one_wrong_key_is_named_and_mended(town, kind):
    diagnosis = spatialgan.diagnose(TownProcess(), town, WRONG[kind])
    fix = diagnosis.data_path_fix
    assert (diagnosis.findings[0].kind, fix.kind, fix.card, fix.verdict) == ("data-path", kind, CARD, "healthy")
    assert "ikely" not in diagnosis.finding
    assert {fault.explained_by for fault in diagnosis.faults[1:]} == {"data-path"}


def test_two_changes_are_combined(subject):
    right = subject.sampler.card
    wrong = right.with_input(0, classes=right.inputs[0].classes[::-1]).with_input(1, mean=0.0, std=1.0)
    fix = spatialgan.diagnose(subject.sampler.with_card(wrong), subject.dataset).data_path_fix
    assert fix.verdict == "healthy" and fix.card.inputs[0] == right.inputs[0]
    assert fix.card.inputs[1].std == pytest.approx(right.inputs[1].std, rel=0.02)


def test_a_fix_that_leaves_a_fault_is_only_likely(town):
    diagnosis = spatialgan.diagnose(TownProcess(clumping=0.0), town, WRONG["class order"])
    assert diagnosis.data_path_fix.remaining[0] == "collapsed"
    assert diagnosis.finding.startswith("Likely")
    assert next(fault for fault in diagnosis.faults if fault.kind == "collapsed").explained_by is None


def test_positions_that_the_data_cannot_tell_apart_are_reported():
    random = np.random.default_rng(0)
    landuse, means = random.integers(4, size=(32, 32)).repeat(4, 0).repeat(4, 1), np.array([1, 1, 4, 9], np.float32)
    data = spatialgan.dataset_from_arrays(
        {"use": landuse}, random.poisson(means[landuse]), legends={"use": dict(enumerate("abcd"))}
    )
    card = {"tile": 64, "inputs": [{"covariate": "use", "classes": [3, 2, 1, 0]}], "output": {"kind": "rate"}}
    fix = spatialgan.diagnose(
        lambda condition: (condition * torch.tensor(means)[:, None, None]).sum(1, True), data, card
    ).data_path_fix
    assert (fix.change, fix.interchangeable) == ("class order reversed", (("a", "b"),))


class Normalised(nn.Module):
    """Right with its running statistics, and wrong with a tile's own."""

    def __init__(self):
        super().__init__()
        self.process, self.norm = TownProcess(), nn.BatchNorm2d(6, affine=False, eps=1e-3)
        self.norm.running_var.fill_(1 - 1e-3)

    def forward(self, condition, noise):
        return self.process(self.norm(condition), noise)


class Dropping(nn.Module):
    """Dropout is its only noise."""

    def __init__(self):
        super().__init__()
        self.process, self.dropout = TownProcess(), nn.Dropout(0.5)

    def forward(self, condition):
        return self.process(condition, self.dropout(torch.ones_like(condition[:, :1])) - 1)


@pytest.mark.parametrize(("module", "wrong", "right"), [(Normalised, "train", "eval"), (Dropping, "eval", "dropout")])
def test_the_wrong_mode_is_named(town, module, wrong, right):
    diagnosis = spatialgan.diagnose(module(), town, TOWN_CARD | {"mode": wrong})
    assert (diagnosis.findings[0].kind, diagnosis.data_path_fix.kind) == ("data-path", "mode")
    assert right in diagnosis.data_path_fix.change


@pytest.mark.parametrize("use", [0.0, 0.3, 0.65, 1.0])
def test_no_fix_is_invented_for_a_model_whose_card_is_right(town, use):
    assert spatialgan.diagnose(TownProcess(use=use), town, TOWN_CARD).data_path_fix is None


def test_a_rival_fix_is_offered_only_if_it_mends_as_well(town):
    fix = spatialgan.diagnose(TownProcess(), town, CARD.with_input(1, mean=0.0, std=1.0)).data_path_fix
    assert fix.alternative_cards
    assert not any(spatialgan.diagnose(TownProcess(), town, card).faults for card in (fix.card, *fix.alternative_cards))
