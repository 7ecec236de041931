"""The last step of every learned forecast: what the history and the covariates allow it to be."""

from collections.abc import Sequence

from swarmcast.models.contract import Prediction
from swarmcast.models.extrapolation import clip_or_extrapolate
from swarmcast.models.shutdowns import apply_shutdown_flags
from swarmcast.timeseries.view import View


def limit_prediction(prediction: Prediction, view: View, levels: Sequence[float]) -> Prediction:
    """Clip `prediction` to the plausible range, widen it where it extrapolates, and apply shutdowns."""
    return apply_shutdown_flags(clip_or_extrapolate(prediction, view, levels), view, levels)
