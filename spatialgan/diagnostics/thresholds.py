"""Every number that a verdict or a check depends on. docs/statistics.md defines each."""

from pydantic import Field

from spatialgan.records import Settings


class Thresholds(Settings):
    # Which covariates vote
    voter_p: float = 0.002
    voter_strength: float = 4.5
    tentative_voter_p: float = 0.05
    voter_effect: float = 0.1
    # The shape of a response
    interval: float = Field(default=0.95, gt=0, lt=1)
    flat_amplitude: float = 0.12
    unused_amplitude: float = 0.08
    flat_log_amplitude: float = 0.3
    weak_gain: float = 0.55
    exaggerated_gain: float = 1.5
    healthy_core: tuple[float, float] = (0.85, 1.15)
    healthy_reach: tuple[float, float] = (0.3, 2.5)
    with_agreement: float = 0.6
    with_log_agreement: float = 0.65
    against_agreement: float = -0.5
    skewed_against_agreement: float = -0.15
    unrelated_movement: float = 0.25
    # Noise
    collapsed_ratio: float = 0.3
    excess_over_poisson: float = 0.2
    # The other checks
    check_alpha: float = Field(default=0.007, gt=0, lt=1)
    forbidden_mean: float = 1e-3
    total_tolerance: float = 0.1
    histogram_tolerance: float = 0.25
    clustering_tolerance: float = 0.15
    correlation_tolerance: float = 0.1
    calibration_tolerance: float = 0.08
    copy_distance: float = 0.2
    copy_share: float = 0.15
    # Data-path fixes
    fix_least_gain: float = 0.015
    fix_remaining_share: float = 0.6
    fix_shortfall: float = 0.3
    close_fix_shortfall: float = 0.05
    # Before training
    signal_p: float = 0.05
    shifts: int = Field(default=999, ge=19)
    least_overlap: float = 0.1
    rare_share: float = 0.02
    dominant_share: float = 0.9
    outlier_ratio: float = 20.0
    derived_without_chance: float = 0.95
    derived_correlation: float = 0.8
    # The article's rules, which are shown but decide nothing
    article_spread: float = 0.15
    article_spearman: float = 0.7
    article_mi_nats: float = 0.02
    # Effort
    draws: int = Field(default=8, ge=4, multiple_of=2)
    resamples: int = Field(default=400, ge=50)


DEFAULT_THRESHOLDS = Thresholds()
