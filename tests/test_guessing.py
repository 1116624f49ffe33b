"""With no card, the one that a model was made with is recovered from the data."""

import shutil

import numpy as np
import pytest
import torch
from scipy.ndimage import gaussian_filter
from torch import nn
from torch.nn import functional

import spatialgan
from benchmarks.pix2pix import ResNet
from spatialgan.errors import MissingCardError
from spatialgan.models.loading import load_card
from spatialgan.workflows.guessing import fitted_model
from tests.making import TownProcess, export_onnx, export_town_process, run_here, write_toml, write_town
from tests.test_pix2pix import NORMS, edited

RANDOM = np.random.default_rng(0)


def fields(smoothness, scenes=12):
    cells = gaussian_filter(RANDOM.normal(size=(scenes, 32, 32)), (0, smoothness, smoothness))
    return (cells - cells.mean()) / cells.std()


def tensor(cells):
    return torch.tensor(cells[:, None], dtype=torch.float32)


def noisy(cells):
    return cells + 0.1 * cells.std() * RANDOM.normal(size=cells.shape)


def guessed_map(model, dataset):
    """The model's first draw over all scenes, under the card that is guessed for it."""
    sampler = fitted_model(model, dataset)
    tiles = dataset.study.mosaic.tiles([panel.place for panel in dataset.study.panels])
    return sampler.guess, sampler.rates(tiles, dataset.names, 0)[0, :, 0]


A, B = fields(2), fields(3)
RAIN, RELIEF = np.exp(B), fields(1, 1)[0]
CODINGS = {
    "standardised": lambda cells: (cells - cells.mean()) / cells.std(),
    "-1..1": lambda cells: 2 * (cells - cells.min()) / np.ptp(cells) - 1,
    "raw": lambda cells: cells,
}


def decoder(coded, physical):
    slope, intercept = np.polyfit(coded.ravel(), physical.ravel(), 1)
    return lambda cells: float(slope) * cells + float(intercept)


@pytest.mark.parametrize(
    ("going_in", "coming_out"), [("standardised", "-1..1"), ("-1..1", "raw"), ("raw", "standardised")]
)
def test_scalings_and_the_order_of_the_covariates(going_in, coming_out):
    height, rain = 900 + 300 * A, 20 * RAIN
    truth = 280 + 3 * np.sin(2 * A) + np.log(RAIN)
    observed = noisy(truth)
    to_height, to_rain = (decoder(CODINGS[going_in](cells), cells) for cells in (height, rain))
    to_output = decoder(observed, CODINGS[coming_out](observed))

    def model(x):
        rain, height = to_rain(x[:, 0]).clamp(min=0.01), to_height(x[:, 1])
        return to_output(280 + 3 * torch.sin((height - 900) / 150) + torch.log(rain / 20))

    dataset = spatialgan.dataset_from_arrays({"height": height, "rain": rain}, observed, kind="continuous")
    guess, made = guessed_map(model, dataset)
    assert guess.fits and guess.card.guessed
    assert [spec.covariate for spec in guess.card.inputs] == ["rain", "height"]
    assert np.abs(made - truth).mean() < 0.05
    assert "cannot reveal a data-path fault" in guess.evidence[-1]


@pytest.mark.parametrize("residual", [False, True])
def test_a_downscaler_with_two_inputs(residual):
    coarse = functional.avg_pool2d(tensor(280 + 3 * B), 4)
    truth = functional.interpolate(coarse, scale_factor=4, mode="bilinear")[:, 0].numpy() - RELIEF
    mean, std = float(coarse.mean()), float(coarse.std())

    def model(low_res, height, z):
        smooth = functional.interpolate(low_res, scale_factor=4, mode="bilinear")
        return (not residual) * smooth + (0.1 * z - height) / std

    covariates = {"low_res": coarse[:, 0], "height": 500 + 200 * RELIEF}
    guess, made = guessed_map(model, spatialgan.dataset_from_arrays(covariates, noisy(truth), kind="continuous"))
    low_res = guess.card.inputs[0]
    assert (low_res.input, low_res.factor, bool(guess.card.output.residual_of)) == ("low_res", 4, residual)
    assert low_res.mean == pytest.approx(mean, abs=0.1)
    assert np.abs(made - truth).mean() < 0.12


def test_an_output_that_adds_nothing_is_not_taken_for_a_residual():
    coarse = functional.avg_pool2d(tensor(280 + 3 * B), 4)[:, 0]
    dataset = spatialgan.dataset_from_arrays({"coarse": coarse}, 280 + 3 * B, kind="continuous")
    guess, _ = guessed_map(lambda x: torch.randn(len(x), 1, 32, 32) / 10 + torch.arange(32) % 3 / 10, dataset)
    assert not guess.card.output.residual_of


def test_pictures_are_taken_as_bytes_even_where_they_do_not_span_them():
    picture = (127 + 120 * np.tanh(np.stack([A, B, A - B], 1)[:4])).round()
    target = (picture[:, ::-1] + RANDOM.integers(-3, 4, picture.shape)).astype(float)
    dataset = spatialgan.dataset_from_arrays({"photo": picture}, target, kind="continuous")
    card = fitted_model(lambda x: x.flip(1).clamp(-1, 1), dataset).card
    assert [(spec.covariate, spec.mean, spec.std) for spec in card.inputs] == [
        (f"photo_{band}", 127.5, 127.5) for band in "123"
    ]
    assert (card.output.scale, card.output.offset) == (127.5, 127.5)


def test_classes_in_and_out():
    soil, legend = np.digitize(A, [-0.5, 0.5]) * 10 + 10, {10: "sand", 20: "loam", 30: "clay"}
    truth = np.where(soil == 10, 7, np.where(B > 0, 8, 9))

    def model(x):
        sand, _, _, wet = x.unbind(1)
        return torch.stack([10 * sand, wet, -wet], 1)

    dataset = spatialgan.dataset_from_arrays(
        {"soil": soil, "wet": 5 + B}, truth, kind="categorical", legends={"soil": legend}
    )
    guess, made = guessed_map(model, dataset)
    assert (guess.card.inputs[0].classes, guess.card.output.classes) == ((10, 20, 30), (7, 8, 9))
    assert (made == truth).mean() > 0.99


def test_an_output_that_only_a_fitted_scale_explains_gives_a_draft():
    dataset = spatialgan.dataset_from_arrays({"a": A}, noisy(280 + A), kind="continuous")
    guess, _ = guessed_map(lambda x: 37 * x + 5, dataset)
    assert not guess.fits
    assert guess.card.output.scale == pytest.approx(1 / 37, rel=0.05)


def test_a_model_that_no_usual_card_runs_says_why():
    dataset = spatialgan.dataset_from_arrays({"a": A}, noisy(A), kind="continuous")
    with pytest.raises(MissingCardError, match=r"No usual card runs it.*7 channels"):
        fitted_model(nn.Conv2d(7, 1, 1), dataset)
    with pytest.raises(MissingCardError, match="what the model's input 'labels' takes"):
        fitted_model(lambda x, labels: x + labels, dataset)


def test_from_a_checkpoint_to_a_verdict_in_one_command(tmp_path, town):
    path = export_town_process(tmp_path / "g.onnx", use=0.3)
    path.with_suffix(".toml").unlink()
    done = run_here("diagnose", path, "--data", "demo")
    assert "weak, under a guessed card" in done.stdout and "cannot reveal a data-path fault" in done.stdout
    assert "--save-card" in done.stderr and not path.with_suffix(".toml").exists()
    assert run_here("diagnose", path, "--data", "demo", "--save-card").returncode == 1
    card = load_card(path.with_suffix(".toml"))
    assert (card.shape, card.inputs[0].classes, card.output.kind) == ((64, 64), (1, 2, 3, 4, 5), "rate")
    again = spatialgan.diagnose(path, town)
    assert (again.verdict, again.guess) == ("weak", None)
    assert any("cannot reveal a data-path fault" in line for line in again.assumptions)


def test_no_fault_is_called_under_a_guess_that_does_not_fit(tmp_path):
    dataset = spatialgan.dataset_from_arrays({"a": A}, noisy(A), kind="continuous")
    diagnosis = spatialgan.diagnose(lambda x, z: 37 * (x + 0.1 * z), dataset)
    assert (diagnosis.verdict, diagnosis.findings, diagnosis.guess.fits) == ("inconclusive", (), False)
    assert load_card(spatialgan.save_card(diagnosis, tmp_path / "c.toml")) == diagnosis.guess.card
    assert spatialgan.diagnose(lambda x, z: 0.1 * z - x, dataset).verdict == "inconclusive"


def test_a_covariate_that_the_data_set_lacks_is_not_blamed_on_the_model(tmp_path):
    both = nn.Conv2d(2, 1, 1, bias=False)
    nn.init.constant_(both.weight, 0.5**0.5)
    export_onnx(both, tmp_path / "g.onnx", torch.zeros(1, 2, 32, 32)).with_suffix(".toml").unlink()
    dataset = spatialgan.dataset_from_arrays({"a": A}, A + B, kind="continuous")
    diagnosis = spatialgan.diagnose(tmp_path / "g.onnx", dataset)
    assert (diagnosis.verdict, diagnosis.guess.card.noise_channels) == ("inconclusive", 1)


def test_classes_in_an_unusual_order_are_found_but_give_no_verdict(town):
    diagnosis = spatialgan.diagnose(lambda x, noise: TownProcess()(x[:, [0, 3, 2, 1, 4, 5]], noise), town)
    assert (diagnosis.verdict, diagnosis.guess.card.inputs[0].classes) == ("inconclusive", (1, 4, 3, 2, 5))
    assert "in the order 1 4 3 2 5" in diagnosis.assumptions[0]


def test_with_no_target_a_complete_draft_is_offered(tmp_path):
    path = export_town_process(tmp_path / "g.onnx")
    path.with_suffix(".toml").unlink()
    diagnosis = spatialgan.diagnose(path, write_town(tmp_path / "town", target=False))
    assert "[output]" in spatialgan.save_card(diagnosis).read_text()
    assert spatialgan.diagnose(path, tmp_path / "town/dataset.toml").verdict == "inconclusive"


@pytest.mark.parametrize(
    ("kinds", "wanted"), [((), {}), (NORMS, {"norm": "none"}), (nn.Tanh, {"activation": "none"})], ids=str
)
def test_what_the_keys_of_pix2pix_leave_open_is_settled_by_the_data(tmp_path, kinds, wanted):
    torch.manual_seed(0)
    module = edited(ResNet(1, 4, 2), kinds, lambda _: [nn.Identity()])
    module.model[-2].weight.data *= 3
    torch.save(module.state_dict(), tmp_path / "g.pth")
    write_toml(tmp_path / "g.toml", tile=32, inputs=[{"covariate": "a"}])
    dataset = spatialgan.dataset_from_arrays(
        {"a": A}, noisy(module(tensor(A))[:, 0].detach().numpy()), kind="continuous"
    )
    sampler = fitted_model(tmp_path / "g.pth", dataset)
    assert sampler.card.model_dump(exclude_defaults=True, exclude={"tile", "inputs"}) == wanted
    assert any("The data chose" in line for line in sampler.assumptions) == bool(wanted)
    # What the card states is taken as given.
    stated = {"tile": 32, "inputs": [{"covariate": "a"}], "norm": "instance", "activation": "tanh"}
    assert fitted_model(tmp_path / "g.pth", dataset, stated).card.activation == "tanh"


def test_a_real_checkpoint_without_its_card(shared, tmp_path):
    path = shutil.copy(shared / "checkpoints/healthy_tanh.onnx", tmp_path)
    diagnosis = spatialgan.diagnose(path, shared / "data/berlin/dataset.toml")
    card, true = diagnosis.guess.card, load_card(shared / "checkpoints/healthy_tanh.toml")
    assert [(spec.covariate, spec.classes) for spec in card.inputs] == [
        (spec.covariate, spec.classes) for spec in true.inputs
    ]
    assert (diagnosis.verdict, card.output.kind, card.output.transform) == ("healthy", "rate", "log1p")
    assert card.output.scale == pytest.approx(true.output.scale, rel=0.02)
