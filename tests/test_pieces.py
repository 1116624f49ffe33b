"""The published PyTorch pieces, and the remedies that use them."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from benchmarks import remedies
from spatialgan.diagnostics.recipes import RECIPES, lines_for
from spatialgan.diagnostics.suite import KINDS
from spatialgan.gan import pieces


@given(seed=st.integers(0, 99), draws=st.integers(2, 5), rows=st.integers(1, 9))
def test_the_crps_is_the_fair_one_and_ignores_masked_cells(seed, draws, rows):
    random = torch.Generator().manual_seed(seed)
    observed, *members = torch.randn(draws + 1, 2, 1, rows, 7, generator=random)
    members, mask = torch.stack(members), torch.ones_like(observed)
    mask[0, :, 0], observed[0, :, 0] = 0, torch.nan
    apart = (members[:, None] - members).abs().sum((0, 1)) / (2 * draws * (draws - 1))
    by_hand = ((members - observed).abs().mean(0) - apart).nanmean()
    assert pieces.crps_loss(members, observed, mask, (1,)).item() == pytest.approx(by_hand.item(), abs=1e-5)
    assert pieces.crps_loss(members, observed, mask).isfinite()


def test_the_crps_is_least_at_the_true_spread():
    observed, *noise = torch.randn(3, 16, 1, 32, 32, generator=torch.Generator().manual_seed(0))
    losses = {spread: pieces.crps_loss(spread * torch.stack(noise), observed) for spread in (0, 0.5, 1, 2)}
    assert min(losses, key=losses.get) == 1


@pytest.mark.parametrize(("pooled", "sees_place"), [(False, True), (True, False)])
def test_only_projection_per_cell_tells_where_things_belong(pooled, sees_place):
    torch.manual_seed(0)
    judge = pieces.ProjectionDiscriminator(1, 1, pooled=pooled)
    optimiser = torch.optim.Rprop(judge.parameters(), 1e-3)
    condition = torch.randn(8, 1, 4, 4).sign().repeat_interleave(4, 2).repeat_interleave(4, 3)
    for _ in range(40):
        right, moved = judge(condition, condition), judge(condition, condition.roll(8, 3))
        optimiser.zero_grad()
        (pieces.mismatch_loss(moved) + pieces.mismatch_loss(-right)).backward()
        optimiser.step()
    assert (right.mean() - moved.mean() > 0.5) == sees_place


def test_a_batch_of_one_still_gets_a_mismatched_condition():
    condition = torch.arange(64.0).view(1, 1, 8, 8)
    assert (pieces.mismatched(condition) != condition).all()


def test_the_mask_clears_nan_and_passes_gradients_elsewhere():
    sample = torch.tensor([torch.nan, 2.0], requires_grad=True)
    masked = pieces.mask_forbidden(sample, torch.tensor([1, 0]), empty=-1)
    masked.sum().backward()
    assert (masked.tolist(), sample.grad.tolist()) == ([-1, 2], [0, 1])


def test_patches_go_by_the_root_of_each_class_area_and_stay_on_the_map():
    classes = np.zeros((100, 100), int)
    classes[:10, :10] = 1
    sampler, random = pieces.StratifiedPatches(classes), np.random.default_rng(0)
    assert classes[sampler.centres(5000, random)].mean() == pytest.approx(10 / (10 + 99.5), abs=0.015)
    assert sampler.draw([torch.from_numpy(classes)[None]], 50, 32, random)[0].shape == (50, 1, 32, 32)


@pytest.mark.parametrize("kind", {lines: kind for kind, lines in RECIPES.items()}.values())
def test_each_remedy_changes_what_the_example_loop_learns(kind):
    assert RECIPES.keys() <= {*KINDS}
    faulty = 'steps = 2\nnorm_layer = nn.InstanceNorm2d\npadding_mode = "zeros"\nlakes = classes'
    source = remedies.applied(remedies.LOOP.read_text(), faulty)
    before, after = (remedies.trained(each) for each in (source, remedies.applied(source, lines_for(kind))))
    assert after["loss_G"].isfinite() and after["loss_G"] != before["loss_G"]


def test_the_printed_lines_cure_a_collapsed_loop():
    assert remedies.trial("collapsed", seed=0)["gone"]
