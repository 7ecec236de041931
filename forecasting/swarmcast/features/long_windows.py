"""Windows whose per-step features also summarize four seasons. Only a panel has enough rows for them."""

import numpy as np

from swarmcast.arrays import Floats
from swarmcast.features import names
from swarmcast.features.windows import WindowFeatures, select_columns

SEASON_COUNT = 4
QUANTILE_LEVELS = (0.12, 0.33, 0.5, 0.68, 0.9)  # over all cycles, at each phase
IGNORED_MEAN_FRACTION = 0.7  # of a cycle's mean, when cycles are compared
RECENCY_TIME_CONSTANT = 6  # cycles


class LongWindowFeatures(WindowFeatures):
    def _list_target_columns(self) -> list[Floats]:
        history = self.encode_lags(np.arange(-SEASON_COUNT * self.season, 0))
        row_count, phase, season_phase = len(history), self.leads % self.cycle, self.leads % self.season
        cycles = history.reshape(row_count, -1, self.cycle)
        sorted_seasons = np.sort(history.reshape(row_count, SEASON_COUNT, -1), axis=1)
        median_season, sorted_cycles = sorted_seasons[:, 1:-1].mean(axis=1), np.sort(cycles, axis=1)
        median_cycles = median_season.reshape(row_count, -1, self.cycle)
        features = {
            "median_season_previous_phase": median_season[:, season_phase - 1],
            "median_season_next_phase": median_season[:, (season_phase + 1) % self.season],
            "median_cycle_mean": median_cycles.mean(axis=2)[:, season_phase // self.cycle],
        }
        for number, level in enumerate(QUANTILE_LEVELS, 1):
            features[f"phase_quantile_{number}"] = sorted_cycles[:, int(level * cycles.shape[1]), phase]
        for rank in range(SEASON_COUNT):
            features[f"season_rank_{rank + 1}"] = sorted_seasons[:, rank, season_phase]
        similarities = _compute_similarities(median_cycles, cycles)
        recency = np.exp(np.arange(cycles.shape[1], dtype=np.float32) / RECENCY_TIME_CONSTANT)
        for name, weights in (
            ("similar_cycles", similarities),
            ("recent_similar_cycles", similarities * recency),
        ):
            weighted_means = weights @ cycles / weights.sum(axis=2, keepdims=True)
            features[name] = weighted_means.reshape(row_count, -1)[:, season_phase]
        return super()._list_target_columns() + select_columns(features, names.STEP_LONG_TARGET)


def _compute_similarities(references: Floats, cycles: Floats) -> Floats:
    """Return the similarity, at most 1, of each reference to each cycle: (rows, references, cycles)."""
    references, cycles = (
        values - IGNORED_MEAN_FRACTION * values.mean(axis=2, keepdims=True) for values in (references, cycles)
    )
    squared_norms = np.square(references).sum(axis=2)[:, :, None] + np.square(cycles).sum(axis=2)[:, None]
    distances = np.abs(squared_norms - 2 * references @ cycles.mT) + 1e-3
    distances += 0.2 * distances.mean(axis=2, keepdims=True)
    return np.asarray(np.square(np.square(distances.min(axis=2, keepdims=True) / distances)))
