"""Run a function in worker processes. BLAS gets one thread everywhere, so results are reproducible."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController

from swarmcast.errors import SettingsError

ProgressCallback = Callable[[int, int], None]
"""A callback that receives the completed task count and the total task count."""


def map_in_parallel[Item, Output](
    function: Callable[[Item], Output], items: Sequence[Item], workers: int | None = None
) -> Iterator[Output]:
    """Yield `function(item)` in order. `workers=None` uses every core, and 1 uses the calling process."""
    if workers is not None and workers < 1:
        raise SettingsError(f"workers: must be 1 or more, not {workers}")
    if workers == 1 or len(items) < 2:
        return (_call_single_threaded(function, item) for item in items)
    from joblib import Parallel, cpu_count, delayed

    pool = Parallel(min(workers or cpu_count(), len(items)), return_as="generator", max_nbytes=None)
    results: Iterator[Output] = pool(delayed(_call_single_threaded)(function, item) for item in items)
    return results


def limit_blas_threads() -> AbstractContextManager[Any]:
    """Return a context manager that limits BLAS to one thread."""
    limit: AbstractContextManager[Any] = _get_threadpool_controller().limit(limits=1, user_api="blas")
    return limit


@cache
def _get_threadpool_controller() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  loads SciPy's own BLAS, so that the controller finds it

    return ThreadpoolController()


def _call_single_threaded[Item, Output](function: Callable[[Item], Output], item: Item) -> Output:
    with limit_blas_threads():
        return function(item)
