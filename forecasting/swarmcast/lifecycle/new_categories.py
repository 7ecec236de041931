"""Detect a categorical covariate that a model ignores, because it had one category at the model's search."""

from swarmcast.errors import DataError
from swarmcast.lifecycle.state import DataVersion
from swarmcast.timeseries.history import History
from swarmcast.timeseries.view import View


def find_newly_varying_variable(
    history: History, view: View, search_origin: int, search_data: DataVersion
) -> str | None:
    """Return a categorical variable that has effects in `view`, and had none at `search_origin`."""
    varying_names = _list_varying_variables(history, view)
    if not varying_names:
        return None
    try:
        earlier_names = _list_varying_variables(
            history, history.build_view(search_origin, search_data.cutoff)
        )
    except DataError:  # the readings of that time were withdrawn
        return None
    return next((name for name in varying_names if name not in earlier_names), None)


def _list_varying_variables(history: History, view: View) -> list[str]:
    columns = zip(history.job.variables[1:], (*view.future.T, *view.past.T), strict=True)
    return [name for name, values in columns if name in history.categorical_names and values.any()]
