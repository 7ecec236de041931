"""A dimensionless, variance-stabilizing scale on which the series of a panel are comparable."""

from dataclasses import replace

import numpy as np

from swarmcast.arrays import Floats
from swarmcast.timeseries.view import View

ASINH_SCALE = 0.2  # relative to the series' mean absolute value


class AsinhTransform:
    """Divides the target by its mean absolute value, and applies asinh if it has never been negative."""

    def __init__(self, view: View) -> None:
        self.scale, self.is_nonnegative = float(np.abs(view.target).mean()) or 1.0, view.target.min() >= 0
        scaled = view.target / self.scale
        target = np.arcsinh(scaled / ASINH_SCALE) if self.is_nonnegative else scaled
        self.transformed_view = replace(view, target=target)

    def invert_values(self, values: Floats) -> Floats:
        scaled = ASINH_SCALE * np.sinh(np.clip(values, -30, 30)) if self.is_nonnegative else values
        return self.scale * scaled


def compute_window_weights(scales: Floats) -> Floats:
    """Return training weights that are lower for transformed windows with small `scales`."""
    return np.asarray(np.sqrt(np.minimum(scales, 1)))
