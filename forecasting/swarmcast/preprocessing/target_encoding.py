"""Target encoding: replace each category by its estimated effect on the target.

One column then serves any number of categories, including one that first occurs after a model was fitted.
"""

from collections.abc import Sequence

import numpy as np

from swarmcast.arrays import Bools, Floats, Ints

MAX_CATEGORY_COUNT = 64  # less frequent categories are encoded as average ones
MAX_PHASE_BIN_COUNT = 24
MEAN_EFFECT_PENALTY = 0.25  # in differences for each phase bin; one day of a category gives two
PHASE_EFFECT_PENALTY = 4.0  # in the same unit


def encode_categories(
    codes: Floats,
    target: Floats,
    is_observed: Bools,
    covariates: Sequence[Floats],
    phases: Ints,
    periods: tuple[int, int],
) -> Floats:
    """Return the effect of each step's category, relative to the average category at that phase.

    `codes` and `phases` may extend past `target`. A NaN code, and one that `target` has no reading for, is 0.
    `periods` are the number of steps in a day (1 for longer steps) and in a season. The effects are fitted to
    seasonal differences, net of the numeric `covariates`, so a trend or a weekly pattern does not bias them.
    """
    day_length, season = periods
    is_known = is_observed & ~np.isnan(codes[: len(target)])
    categories, counts = np.unique(codes[: len(target)][is_known], return_counts=True)
    categories = np.sort(categories[np.argsort(-counts, kind="stable")[:MAX_CATEGORY_COUNT]])
    category_count, bin_count = len(categories), min(day_length, MAX_PHASE_BIN_COUNT)
    if category_count < 2:
        return np.zeros(len(codes))
    indices = np.where(np.isin(codes, categories), categories.searchsorted(codes), -1)
    bins = phases[: len(codes)] % day_length * bin_count // day_length
    is_known &= indices[: len(target)] >= 0
    steps = np.flatnonzero(is_known)
    steps = steps[steps <= _find_refit_step(steps, indices[steps], day_length)]
    later_steps = steps[steps >= season]
    later_steps = later_steps[is_known[later_steps - season]]
    differences = _compute_net_differences(target, covariates, indices, later_steps, season)
    effects = _fit_effects(
        differences,
        indices[later_steps],
        indices[later_steps - season],
        bins[later_steps],
        (bin_count, category_count),
    )
    frequencies = np.bincount(indices[steps], minlength=category_count) / len(steps)
    effects -= (effects @ frequencies)[:, None]
    return np.where(indices >= 0, effects[bins, indices], 0)


def _find_refit_step(steps: Ints, indices: Ints, day_length: int) -> int:
    """Return the last step at which any category's readings reached a day, or doubled again since.

    The effects are fitted up to that step, so the column rarely changes and cached features stay valid.
    """
    refit_step = 0
    for index in np.unique(indices):
        category_steps = steps[indices == index]
        count = len(category_steps)
        if count >= day_length:
            count = day_length * 2 ** int(np.log2(count // day_length))
        refit_step = max(refit_step, int(category_steps[count - 1]))
    return refit_step


def _compute_net_differences(
    target: Floats, covariates: Sequence[Floats], indices: Ints, steps: Ints, season: int
) -> Floats:
    """Return the target's seasonal differences at `steps`, less what `covariates` explain of them."""
    differences = target[steps] - target[steps - season]
    is_same_category = indices[steps] == indices[steps - season]
    if not covariates or np.count_nonzero(is_same_category) < season:
        return differences
    inputs = np.column_stack([values[steps] - values[steps - season] for values in covariates])
    slopes = np.linalg.lstsq(inputs[is_same_category], differences[is_same_category])[0]
    return np.asarray(differences - inputs @ slopes)


def _fit_effects(
    differences: Floats, later: Ints, earlier: Ints, bins: Ints, shape: tuple[int, int]
) -> Floats:
    """Solve `differences = effects[bins, later] - effects[bins, earlier]` by ridge regression.

    The effects, of `shape` (bins, categories), are shrunk toward each category's mean effect.
    """
    bin_count, category_count = shape
    pair_ids = (bins * category_count + later) * category_count + earlier
    counts, sums = (
        np.bincount(pair_ids, weights, bin_count * category_count**2).reshape(*shape, category_count)
        for weights in (None, differences)
    )
    identity, links = np.eye(category_count), counts + counts.transpose(0, 2, 1)
    grams = links.sum(axis=2)[:, :, None] * identity - links
    moments = sums.sum(axis=2) - sums.sum(axis=1)
    mean_effects = np.linalg.solve(grams.mean(axis=0) + MEAN_EFFECT_PENALTY * identity, moments.mean(axis=0))
    residual_moments = (moments - grams @ mean_effects)[:, :, None]
    phase_effects = np.linalg.solve(grams + PHASE_EFFECT_PENALTY * identity, residual_moments)[:, :, 0]
    return np.asarray(mean_effects + phase_effects)
