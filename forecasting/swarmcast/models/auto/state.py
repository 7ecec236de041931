"""The fitted state of `auto` for one series, and the combination of its members' forecasts."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from swarmcast.arrays import Floats
from swarmcast.features.window_scaler import WindowScaler, compute_row_medians
from swarmcast.models.auto.error_history import ErrorHistory, select_half_width
from swarmcast.models.auto.hyperparameters import KernelHyperparameters
from swarmcast.models.auto.member_contract import EnsembleMember, MemberContext
from swarmcast.models.auto.members import MEMBERS
from swarmcast.models.auto.panel import PanelNetworks
from swarmcast.models.auto.recent_window import RecentWindowLSSVM
from swarmcast.models.auto.response_networks import ResponseNetworks
from swarmcast.models.auto.series_networks import MultiOutputNetworks, StepNetworks
from swarmcast.models.baseline_ensemble import MIN_ROW_COUNT

PANEL_PRIOR_ORIGIN_COUNT = 15  # a calibrated panel's half-widths count as this many origins of errors
SHORT_HISTORY_WIDENING_EXPONENT = 0.5
MAX_MEMBER_DEVIATION = 0.8  # from the members' median, in window scales


@dataclass(frozen=True)
class EnsembleState:
    scaler: WindowScaler
    hyperparameters: KernelHyperparameters
    noise_ratio: float
    multi_output_networks: MultiOutputNetworks
    step_networks: StepNetworks
    panel: PanelNetworks | None  # the field name must match `GLOBAL_MODEL_PREFIX`
    error_history: ErrorHistory
    trained_start_index: int  # the forecast start index of the latest training view
    recent_window_lssvm: RecentWindowLSSVM | None
    response_networks: ResponseNetworks | None

    @property
    def has_calibrated_panel(self) -> bool:
        return bool(self.panel and self.panel.is_calibrated)

    def iter_members(self) -> Iterator[tuple[EnsembleMember[Any], Any]]:
        """Yield each member that applies to the series, with its state."""
        for member in MEMBERS:
            if (member_state := getattr(self, member.state_field)) is not None:
                yield member, member_state

    def predict_members(self, context: MemberContext, member_names: Sequence[str]) -> Floats:
        """Return the encoded forecast of each of `member_names`, then the lower and upper half-width.

        `member_names` labels the member axis of the arrays in `error_history`.
        """
        forecasts = [member.predict_points(state, context) for member, state in self.iter_members()]
        points = {name: point for forecast in forecasts for name, point in forecast.points.items()}
        prior_weights = dict(zip(member_names, self.error_history.prior_weights, strict=True))
        intervals = [
            (forecast.half_widths, sum(prior_weights[name] for name in forecast.points))
            for forecast in forecasts
            if forecast.half_widths is not None
        ]
        widths, weights = zip(*intervals, strict=True)
        half_widths = np.average(widths, axis=0, weights=weights) if len(widths) > 1 else widths[0]
        if self.has_calibrated_panel:
            # A short history is padded with copies of its first week, so it looks more regular than it is.
            row_deficit = max(1, MIN_ROW_COUNT / max(1, context.kernel_dataset.labeled_row_count))
            half_widths = half_widths * row_deficit**SHORT_HISTORY_WIDENING_EXPONENT
        clipped = _clip_member_forecasts(np.vstack([points[name] for name in member_names]))
        return np.vstack([clipped, half_widths], dtype=np.float32)

    def combine_forecasts(self, forecasts: Floats, levels: Sequence[float]) -> Floats:
        """Return the weighted mean of the result of `predict_members`, then its quantiles at `levels`."""
        point = self.error_history.weights @ forecasts[:-2]
        prior_origin_count = PANEL_PRIOR_ORIGIN_COUNT if self.has_calibrated_panel else 0
        multipliers = self.error_history.compute_quantile_multipliers(levels, prior_origin_count)
        return np.vstack([point, point + multipliers * select_half_width(multipliers, forecasts[-2:])])


def _clip_member_forecasts(forecasts: Floats) -> Floats:
    """Clip each member to a range around the median, because one may diverge after a level shift."""
    median = compute_row_medians(forecasts.T).T
    return np.clip(forecasts, median - MAX_MEMBER_DEVIATION, median + MAX_MEMBER_DEVIATION)
