"""The classic models as scikit-learn regressors. Their parameters are the options of `swarmcast fit`."""

from dataclasses import make_dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from swarmcast.arrays import Floats
from swarmcast.errors import SettingsError
from swarmcast.learner_options import OPTIONS_BY_MODEL, LearnerOptions, WindowOptions
from swarmcast.learners.objective import RegressionDataset
from swarmcast.models.classic.regression import LAG_MODELS, fit_regression, needs_validation
from swarmcast.parallel import limit_blas_threads


class _Regressor(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """After `fit`, `facts_` holds the selected settings and the search and training curves."""

    model: ClassVar[str]
    extra_parameters: ClassVar[dict[str, Any]] = {}  # defaults of parameters that are not model options

    if TYPE_CHECKING:

        def __init__(self, **parameters: Any) -> None: ...

    def __init_subclass__(cls) -> None:
        """scikit-learn reads parameters from the signature, so it is built from the options' declarations."""
        super().__init_subclass__()
        names = sorted(OPTIONS_BY_MODEL[cls.model] - WindowOptions.model_fields.keys())
        fields = [
            (name, Any, default) for name, default in (dict.fromkeys(names) | cls.extra_parameters).items()
        ]
        cls.__init__ = make_dataclass(cls.__name__, fields, kw_only=True).__init__  # type: ignore[method-assign,misc]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = self.model not in LAG_MODELS
        tags.regressor_tags.poor_score = self.model in LAG_MODELS
        return tags

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        parameters = {
            name: value.item() if isinstance(value, np.generic) else value
            for name, value in self.get_params().items()
        }
        extra_parameters = {name: parameters.pop(name) for name in self.extra_parameters}
        options = LearnerOptions.parse(parameters | {"model": self.model})
        x, target = validate_data(
            self,
            X,
            y,
            dtype=np.float64,
            multi_output=self.model not in LAG_MODELS,
            y_numeric=True,
            ensure_min_samples=2,
        )
        dataset = RegressionDataset(x, np.asarray(target, float).reshape(len(x), -1))
        if not 0 <= (validation_fraction := extra_parameters.get("validation_fraction", 0)) < 1:
            raise SettingsError(f"validation_fraction must be in [0, 1), not {validation_fraction}")
        training_count = (
            len(dataset) - int(validation_fraction * len(dataset))
            if needs_validation(options)
            else len(dataset)
        )
        random_state = extra_parameters.get("random_state", 0)
        rng = np.random.default_rng(
            random_state
            if isinstance(random_state, int)
            else check_random_state(random_state).randint(2**31 - 1)
        )
        with limit_blas_threads():
            self.regression_ = fit_regression(
                dataset[:training_count],
                dataset[training_count:],
                options,
                rng,
                int(extra_parameters.get("series", False)),
            )
        self.facts_, self._target_shape = self.regression_.metadata, target.shape[1:]
        return self

    def predict(self, X: ArrayLike) -> Floats:
        check_is_fitted(self)
        x = validate_data(self, X, dtype=np.float64, reset=False)
        return self.regression_.predict(x).reshape(len(x), *self._target_shape)


_SEEDED_PARAMETERS = {"random_state": 0, "validation_fraction": 0.2}


class BPRegressor(_Regressor):
    """A randomly initialized network. The last `validation_fraction` of rows is used for early stopping."""

    model, extra_parameters = "bp", _SEEDED_PARAMETERS


class PSOBPRegressor(_Regressor):
    """A network whose initial weights PSO searches."""

    model, extra_parameters = "pso-bp", _SEEDED_PARAMETERS


class DEGWOBPRegressor(_Regressor):
    """A network whose initial weights DEGWO searches."""

    model, extra_parameters = "degwo-bp", _SEEDED_PARAMETERS


class IPSOBPRegressor(_Regressor):
    """A network that improved PSO trains alone, with no gradients."""

    model, extra_parameters = "ipso-bp", _SEEDED_PARAMETERS


class PSOLSSVMRegressor(_Regressor):
    """An LS-SVM that PSO tunes on leave-one-out errors or, for a `series`, on one-step-ahead errors."""

    model, extra_parameters = "pso-lssvm", _SEEDED_PARAMETERS | {"series": False}


class LinearRegressor(_Regressor):
    """Least squares, or ridge regression with `l2`."""

    model = "linear"


class SVRRegressor(_Regressor):
    """scikit-learn's SVR on scaled inputs and targets."""

    model = "svr"


class ARIMARegressor(_Regressor):
    """ARIMA, fitted to y in row order. A row of X holds the values before its y, oldest first."""

    model = "arima"


class NaiveRegressor(_Regressor):
    """Repeats the last column of X, whose rows hold the values before each y, oldest first."""

    model = "naive"


class SeasonalNaiveRegressor(_Regressor):
    """Repeats the first column of X, whose rows hold the season before each y, oldest first."""

    model = "seasonal-naive"
