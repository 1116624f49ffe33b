"""Every number that a verdict depends on. docs/statistics.md defines each."""

from pydantic import Field

from spatialgan.records import Settings


class Thresholds(Settings):
    # Evidence
    interval: float = Field(default=0.95, gt=0, lt=1)
    check_alpha: float = Field(default=0.003, gt=0, lt=1)
    doubt_alpha: float = 0.01
    note_share: float = 0.2
    block_counts: tuple[int, int] = (30, 400)
    block_correlation: float = 0.15
    held_out_blocks: int = 12
    held_out_cells: int = 100
    variance_floor: float = 0.05
    mean_floor: float = 0.1
    error_multiple: float = 2.0
    cause_share: float = 0.7
    learned_shares: tuple[float, float] = (0.8, 0.3)
    # Which covariates vote
    voter_p: float = 0.002
    voter_strength: float = 4.5
    tentative_voter_p: float = 0.05
    voter_effect: float = 0.1
    main_share: float = 0.6
    # The shape of a response
    noise_share: float = 0.4
    flat_amplitude: float = 0.12
    unused_amplitude: float = 0.08
    flat_log_amplitude: float = 0.3
    weak_gain: float = 0.55
    exaggerated_gain: float = 1.5
    main_gain: tuple[float, float] = (0.8, 1.25)
    healthy_core: tuple[float, float] = (0.85, 1.15)
    healthy_reach: tuple[float, float] = (0.55, 1.8)
    with_agreement: float = 0.6
    with_log_agreement: float = 0.65
    against_agreement: float = -0.5
    skewed_against_agreement: float = -0.15
    unrelated_movement: float = 0.25
    rare_share: float = 0.02
    rare_tolerance: float = 0.25
    rare_cells: int = 30
    # Where the response falls
    shift_reach: int = 8
    shift_steps: int = 3
    step_improvement: float = 0.05
    blur_tolerance: float = 0.33
    missed_tolerance: float = 0.15
    missed_floor: float = 0.09
    subgroup_tolerance: float = 0.7
    subgroup_share: float = 0.01
    normalised_tolerance: float = 0.3
    edge_tolerance: float = 0.15
    edge_spread_tolerance: float = 0.45
    edge_error_tolerance: float = 0.3
    nodata_tolerance: float = 0.75
    forbidden_mean: float = 1e-3
    forbidden_share: float = 0.02
    hidden_share: float = 0.02
    unseen_class_share: float = 0.01
    unseen_value_share: float = 0.1
    cell_size_tolerance: float = 0.5
    coarse_copy_correlation: float = 0.97
    coarse_tolerance: float = 0.5
    least_skill: float = 0.02
    # Noise
    collapsed_ratio: float = 0.3
    excess_over_poisson: float = 0.2
    least_excess: float = 0.15
    poisson_tolerance: float = 0.1
    mode_correlation: tuple[float, float] = (0.35, 0.7)
    faint_noise: float = 0.1
    mode_share: float = 0.02
    calibration_tolerance: float = 0.12
    spread_tolerance: float = 0.25
    alike_share: float = 0.4
    # Copying
    copy_distance: float = 0.2
    copy_share: float = 0.15
    copy_correlation: float = 0.3
    copy_margin: float = 0.15
    foreseeable_share: float = 0.4
    determined_share: float = 0.95
    calm_detail: float = 0.1
    spike_size: float = 3.0
    spike_closeness: float = 0.25
    membership_tolerance: float = 0.05
    # Realism
    blank_share: float = 0.02
    total_tolerance: float = 0.1
    histogram_tolerance: float = 0.25
    histogram_floor: float = 0.01
    heaping_ratio: float = 1.5
    capped_share: float = 0.003
    tie_share: float = 0.03
    clustering_tolerance: float = 0.15
    correlation_tolerance: float = 0.15
    checkerboard_tolerance: float = 0.06
    classifier_auc: float = 0.75
    # Data-path fixes
    fix_least_gain: float = 0.015
    fix_remaining_share: float = 0.6
    fix_shortfall: float = 0.3
    close_fix_shortfall: float = 0.05
    fix_level_weight: float = 0.25
    fix_tie: float = 0.01
    # Before training
    signal_p: float = 0.05
    shifts: int = Field(default=999, ge=19)
    least_overlap: float = 0.1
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
    seconds: float = Field(default=120.0, gt=0)


DEFAULT_THRESHOLDS = Thresholds()
