"""The lines to change in a pix2pix-style loop, by kind of finding. docs/pix2pix_loop.py is such a loop."""

import re

from spatialgan.diagnostics.findings import Finding
from spatialgan.models.sampler import Sampler

HOW = "# A line replaces the one that sets the same name in your loop; a += line goes just after it."
PIECES = "spatialgan.gan.pieces"
PIECE_NAMES = (
    r"\b(ProjectionDiscriminator|StratifiedPatches|WithNoise|crps_loss|mask_forbidden|mismatch_loss|mismatched)\b"
)

SEE_THE_CONDITION = (
    "netD = ProjectionDiscriminator(output_nc, input_nc)",
    "pred_real = netD(real_B, real_A)",
    "pred_fake = netD(fake_B.detach(), real_A)",
    "pred_G = netD(fake_B, real_A)",
    "loss_D += 0.25 * mismatch_loss(netD(real_B, mismatched(real_A)))",
)
SCORE_TWO_DRAWS = ("loss_G_L1 = 100 * crps_loss([fake_B, netG(real_A)], real_B)",)
FEED_NOISE = ("netG = WithNoise(Generator(input_nc + 3, output_nc), planes=3)", *SCORE_TWO_DRAWS)
FOLLOW_THE_DATA = (*SEE_THE_CONDITION, *SCORE_TWO_DRAWS)

RECIPES: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(("flat", "weak", "inverted", "unrelated"), FOLLOW_THE_DATA),
    **dict.fromkeys(("exaggerated", "total", "no-skill"), SCORE_TWO_DRAWS),
    **dict.fromkeys(("collapsed", "few-modes", "calibration", "clustering", "histogram", "blank"), FEED_NOISE),
    "correlation": (*SEE_THE_CONDITION, *FEED_NOISE),
    "distinguishable": (*SEE_THE_CONDITION, *FEED_NOISE),
    "tile-normalised": ("norm_layer = nn.Identity",),
    "checkerboard": (
        'up_layer = lambda wide, narrow: nn.Sequential(nn.Upsample(scale_factor=2, mode="bilinear"), '
        'nn.Conv2d(wide, narrow, 3, padding=1, padding_mode="reflect"))',
    ),
    "blurred": (
        "skip_layer = lambda wide, narrow: nn.Conv2d(wide, narrow, 1)  # added to the output, from the first layer",
    ),
    "tile-edges": ('padding_mode = "reflect"',),
    "nodata-edges": (
        "fake_B = netG(real_A * (nn.functional.interpolate(torch.rand(len(real_A), 1, 4, 4), real_A.shape[2:]) > 0.1))",
    ),
    "copying": (
        "from functools import partial",
        "real_A, real_B, forbidden = map(partial(torch.rot90, k=random.integers(4), dims=(2, 3)), patches())",
    ),
    "coarse-mismatch": (
        "loss_G += 100 * nn.functional.avg_pool2d(fake_B - real_B, 4).abs().mean()  # 4: the side of a coarse cell",
    ),
    "forbidden": ("fake_B = mask_forbidden(netG(real_A), forbidden, empty=-1)  # when generating, too",),
    "missed-effect": (
        "patches = StratifiedPatches(classes)",
        "real_A, real_B, forbidden = patches.draw(maps, batch_size, tile, random)",
        *SCORE_TWO_DRAWS,
    ),
}


def lines_for(kind: str) -> str:
    """Empty for a kind whose cause does not lie in the training loop."""
    if kind not in RECIPES:
        return ""
    lines = "\n".join(RECIPES[kind])
    names = sorted(set(re.findall(PIECE_NAMES, lines)))
    return "\n".join([HOW, *[f"from {PIECES} import {', '.join(names)}"] * bool(names), lines])


def code_for(finding: Finding, sampler: Sampler | None) -> str:
    """Empty for our own models, which have settings instead, and for models that are no GANs."""
    elsewhere = sampler and (sampler.native or sampler.card.family not in (None, "gan"))
    return "" if elsewhere else lines_for(finding.kind)
