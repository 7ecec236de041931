"""Options of the swarm and the learners, shared by forecasting jobs and table regression.

An option left at None takes the default of the chosen model.
"""

from collections.abc import Collection, Mapping, Sequence
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, FiniteFloat, NonNegativeInt, model_validator

from swarmcast_storage.errors import SettingsError
from swarmcast_storage.options import Options, split_commas

OptimizerName = Literal["pso", "degwo", "gwo", "de", "random", "none"]
Inertia = Literal["constant", "linear", "quadratic", "adaptive"]
TrainerName = Literal["gd", "gdx", "lm", "br", "scg", "adam"]
Activation = Literal["tanh", "sigmoid", "relu", "linear"]
KernelName = Literal["rbf", "linear", "polynomial"]
ScalingName = Literal["0..1", "-1..1", "zscore", "robust"]
OutlierRule = Literal["sigma", "fences", "forest"]
InputName = Literal["lags", "calendar", "holidays", "weather", "rolling", "fit"]


def _parse_range(value: Any) -> Any:
    """Parse a range. A single number is both its lower and upper bound."""
    parts = split_commas(value)
    return [*parts, *parts] if isinstance(parts, list | tuple) and len(parts) == 1 else parts


def _parse_hidden_sizes(value: Any) -> Any:
    """Parse hidden layer sizes. `search` is represented by the empty tuple."""
    return () if value == "search" else split_commas(value)


ModelName = Annotated[str, AfterValidator(str.lower)]
Range = Annotated[tuple[FiniteFloat, FiniteFloat], BeforeValidator(_parse_range)]
Positive = Annotated[FiniteFloat, Field(gt=0)]
PositiveRange = Annotated[tuple[Positive, Positive], BeforeValidator(_parse_range)]
Sizes = Annotated[
    tuple[Annotated[int, Field(ge=1, le=1000)], ...],
    Field(max_length=2),
    BeforeValidator(_parse_hidden_sizes),
]
Order = Annotated[tuple[NonNegativeInt, NonNegativeInt, NonNegativeInt], BeforeValidator(split_commas)]
Inputs = Annotated[tuple[InputName, ...], BeforeValidator(split_commas)]


def _declare_classic_option(description: str, **constraints: Any) -> Any:
    """Declare an option that only the classic models use, which is hidden in the `--help` of forecasts."""
    return Field(None, description=description, json_schema_extra={"classic": True}, **constraints)


def get_explicit_options(options: Options, *groups: type[Options]) -> dict[str, Any]:
    """Return the options in `groups` that are not None."""
    names = (name for group in groups for name in group.model_fields)
    return {name: value for name in names if (value := getattr(options, name)) is not None}


def reject_unsupported_options(names: Collection[str], component: str) -> None:
    if names:
        raise SettingsError(
            f"{component} cannot use {', '.join(sorted(names))}; remove the option or change that choice"
        )


class BudgetOptions(Options):
    """Which optimiser runs, and for how long."""

    optimizer: OptimizerName | None = Field(None, description="The optimiser; none keeps the initial point.")
    population: int | None = Field(None, ge=4, le=10_000, description="Population size of the swarm.")
    iterations: int | None = Field(None, ge=1, le=1_000_000, description="Iterations of the swarm.")


class StopOptions(Options):
    """Additional stop criteria of a search."""

    evaluations: int | None = _declare_classic_option(
        "Stop the swarm after this many fitness evaluations.", ge=1
    )
    seconds: float | None = _declare_classic_option(
        "Stop the swarm after this long; results then vary by machine.", gt=0
    )
    goal: float | None = _declare_classic_option("Stop the swarm once its fitness is this low.")
    plateau: int | None = _declare_classic_option(
        "Stop the swarm after this many iterations with no improvement.", ge=1
    )


class PsoOptions(Options):
    inertia: Inertia | None = _declare_classic_option("How PSO's inertia changes. Default: linear.")
    inertia_range: Range | None = _declare_classic_option(
        "First and last inertia; constant is their mean. Default: 0.9,0.4."
    )
    c1: float | None = _declare_classic_option("PSO's cognitive coefficient. Default: 1.5.", ge=0, le=10)
    c2: float | None = _declare_classic_option("PSO's social coefficient. Default: 1.5.", ge=0, le=10)
    speed_limit: float | None = _declare_classic_option(
        "Maximum speed, as a fraction of the range. Default: 0.1.", gt=0, le=1
    )
    constriction: bool | None = _declare_classic_option(
        "Clerc's factor in place of inertia and a speed limit."
    )
    varying_factors: bool | None = _declare_classic_option("Decrease c1 and increase c2 over the iterations.")
    mutation: float | None = _declare_classic_option(
        "Probability that a particle resamples one coordinate.", ge=0, le=1
    )


class DeOptions(Options):
    differential_weight: float | None = _declare_classic_option("DE's F. Default: 0.5.", gt=0, le=2)
    crossover: float | None = _declare_classic_option("DE's CR. Default: 0.9.", ge=0, le=1)


class SwarmOptions(DeOptions, PsoOptions, StopOptions, BudgetOptions):
    """All options of `minimize`."""


class NetworkOptions(Options):
    hidden: Sizes | None = _declare_classic_option(
        "Hidden units: 10, 20,10 for two layers, or search. Default: 10."
    )
    activation: Activation | None = _declare_classic_option("Activation of the hidden units. Default: tanh.")
    weight_range: float | None = _declare_classic_option(
        "Weights start within plus or minus this. Default: 1.", gt=0, le=100
    )


class TrainerOptions(Options):
    trainer: TrainerName | None = _declare_classic_option(
        "Default: lm for small networks, adam for large ones."
    )
    epochs: int | None = _declare_classic_option("Maximum number of training epochs.", ge=0, le=1_000_000)
    training_goal: float | None = _declare_classic_option(
        "Stop training at this scaled MSE. Default: 1e-5.", ge=0
    )
    patience: int | None = _declare_classic_option(
        "Stop after this many epochs with no validation improvement; 0 disables early stopping.", ge=0
    )
    l2: float | None = _declare_classic_option(
        "Add this times the sum of squared weights to the MSE.", ge=0, le=1e6
    )
    learning_rate: float | None = _declare_classic_option(
        "Learning rate of gd, gdx and adam. Default: 0.01.", gt=0, le=100
    )
    momentum: float | None = _declare_classic_option("Momentum of gdx. Default: 0.9.", ge=0, lt=1)
    batch_size: int | None = _declare_classic_option("Rows in one step of adam. Default: 64.", ge=1)
    dropout: float | None = _declare_classic_option(
        "Fraction of hidden units dropped in each step.", ge=0, lt=1
    )
    input_noise: float | None = _declare_classic_option(
        "Standard deviation of noise added to the scaled inputs.", ge=0, le=100
    )
    clip: float | None = _declare_classic_option("Maximum gradient norm.", gt=0)


class FitnessOptions(Options):
    """How a swarm scores a network's weights."""

    fitness_validation: float | None = _declare_classic_option(
        "Weight of the validation error in the fitness.", ge=0, le=1e6
    )
    fitness_l2: float | None = _declare_classic_option(
        "Weight of the mean squared weight in the fitness.", ge=0, le=1e6
    )


class KernelOptions(Options):
    kernel: KernelName | None = _declare_classic_option("Kernel of pso-lssvm and svr. Default: rbf.")
    degree: int | None = _declare_classic_option("Degree of the polynomial kernel. Default: 3.", ge=1, le=10)
    gamma: PositiveRange | None = _declare_classic_option(
        "LS-SVM's gamma or svr's C: a value, or a range. Default: 0.1,1000."
    )
    sigma2: PositiveRange | None = _declare_classic_option(
        "The kernel's sigma squared: a value, or a range. Default: 0.01,100."
    )


class AveragingOptions(Options):
    runs: int | None = _declare_classic_option("Average this many independent runs.", ge=1, le=1000)
    weighted: bool | None = _declare_classic_option("Weight the runs by the inverse of their validation MSE.")


class PreparationOptions(Options):
    scaling: ScalingName | None = _declare_classic_option(
        "Min-max, z-score, or median and MAD. Default: -1..1 for tables."
    )
    outliers: OutlierRule | None = _declare_classic_option(
        "Cap training outliers, detected by three sigma, box-plot fences or an isolation forest."
    )
    outlier_quantile: float | None = _declare_classic_option(
        "Replace outliers by this quantile or its complement instead of capping.", ge=0, le=1
    )


class WindowOptions(Options):
    """How a classic forecaster converts a series to a regression dataset."""

    strategy: Literal["direct", "recursive"] | None = Field(
        None, description="Classic models: the whole horizon at once, or one step fed back."
    )
    inputs: Inputs | None = Field(
        None, description="Classic models: input categories besides lags. Default: all."
    )


def _get_option_names(*groups: type[Options]) -> set[str]:
    return {name for group in groups for name in group.model_fields}


_WINDOW_OPTIONS = _get_option_names(PreparationOptions, WindowOptions) | {"lookback"}
_NETWORK_OPTIONS = _WINDOW_OPTIONS | _get_option_names(NetworkOptions, AveragingOptions)
_SEARCH_OPTIONS = _get_option_names(SwarmOptions) | {"search_rows"}
_HYBRID_OPTIONS = (
    _NETWORK_OPTIONS | _SEARCH_OPTIONS | _get_option_names(TrainerOptions, FitnessOptions) | {"fitness_steps"}
)
OPTIONS_BY_MODEL = {
    "auto": _get_option_names(BudgetOptions) | {"lookback"},
    "bp": _NETWORK_OPTIONS | _get_option_names(TrainerOptions),
    "pso-bp": _HYBRID_OPTIONS,
    "degwo-bp": _HYBRID_OPTIONS,
    "ipso-bp": _NETWORK_OPTIONS - {"strategy", "lookback"}
    | _SEARCH_OPTIONS
    | _get_option_names(FitnessOptions)
    | {"topology"},
    "pso-lssvm": _WINDOW_OPTIONS | _SEARCH_OPTIONS | _get_option_names(KernelOptions, AveragingOptions),
    "svr": _WINDOW_OPTIONS | _get_option_names(KernelOptions),
    "linear": _WINDOW_OPTIONS | {"l2"},
    "arima": {"order"},
    "naive": set(),
    "seasonal-naive": set(),
}
_FIRST_ORDER_OPTIONS = {"learning_rate", "dropout", "input_noise", "clip", "l2"}
OPTIONS_BY_COMPONENT: dict[str, dict[str, set[str]]] = {
    "optimizer": {
        "pso": _get_option_names(PsoOptions),
        "de": _get_option_names(DeOptions),
        "degwo": _get_option_names(DeOptions),
    },
    "trainer": {
        "lm": {"l2"},
        "scg": {"l2"},
        "gd": _FIRST_ORDER_OPTIONS,
        "adam": _FIRST_ORDER_OPTIONS | {"batch_size"},
        "gdx": _FIRST_ORDER_OPTIONS | {"momentum"},
    },
    "kernel": {"rbf": {"sigma2"}, "polynomial": {"sigma2", "degree"}},
}
"""The options that only some optimisers, trainers and kernels support."""


def find_unsupported_options(component: str, choice: str, names: Collection[str]) -> set[str]:
    """Return those `names` that only other choices of `component` support."""
    options_by_choice = OPTIONS_BY_COMPONENT[component]
    return set().union(*options_by_choice.values()).intersection(names) - options_by_choice.get(choice, set())


def get_default_optimizer(model: str) -> OptimizerName:
    return "degwo" if model == "degwo-bp" else "pso"


def _group_unsupported_options(settings: Mapping[str, Any]) -> dict[str, set[str]]:
    """Return the settings that would have no effect, keyed by the component that would ignore them."""
    if (model := settings["model"]) not in OPTIONS_BY_MODEL:  # the caller rejects an unknown model
        return {}
    unsupported = {
        f"the model {model}": set().union(*OPTIONS_BY_MODEL.values()).intersection(settings)
        - OPTIONS_BY_MODEL[model]
    }
    choices = {"optimizer": get_default_optimizer(model), "kernel": "rbf", **settings}
    for component in sorted(OPTIONS_BY_COMPONENT.keys() & choices.keys()):
        unsupported[f"the {component} {choices[component]}"] = find_unsupported_options(
            component, choices[component], settings
        )
    if settings.get("constriction"):
        unsupported["constriction"] = settings.keys() & {"inertia", "inertia_range", "speed_limit"}
    return unsupported


class LearnerOptions(
    WindowOptions,
    PreparationOptions,
    AveragingOptions,
    KernelOptions,
    FitnessOptions,
    TrainerOptions,
    NetworkOptions,
    SwarmOptions,
):
    model: ModelName = Field("pso-bp", description="The method.")
    seed: int = Field(0, ge=0, description="Seed of every random stream.")
    search_rows: int | None = _declare_classic_option(
        "Maximum number of training rows in a fitness evaluation.", ge=10
    )
    fitness_steps: int | None = _declare_classic_option(
        "Score weights by their MAE after this many lm steps.", ge=0, le=1000
    )
    topology: bool | None = _declare_classic_option("Let ipso-bp's swarm prune hidden units.")
    order: Order | None = _declare_classic_option("p,d,q of arima. Default: 2,0,1.")

    @model_validator(mode="after")
    def _validate_option_combination(self) -> Self:
        for component, names in _group_unsupported_options(get_explicit_options(self, type(self))).items():
            reject_unsupported_options(names, component)
        if self.outlier_quantile is not None and not self.outliers:
            raise ValueError(f"outlier_quantile ({self.outlier_quantile}) needs outliers to be set")
        return self

    @classmethod
    def parse_for_models(cls, models: Sequence[str], settings: Mapping[str, Any]) -> list[Self]:
        """Return options for each `model` or `model:optimizer` label, with the settings that it supports.

        Raises `SettingsError` for a setting that none of the `models` supports.
        """
        shared = {name: value for name, value in settings.items() if value is not None}
        label_settings = [
            dict(zip(("model", "optimizer"), label.split(":", 1), strict=False)) for label in models
        ]
        unused = [
            set().union(*_group_unsupported_options(shared | overrides).values())
            for overrides in label_settings
        ]
        unused_by_all = set.intersection(*unused)
        return [
            cls.parse({name: shared[name] for name in shared.keys() - (names - unused_by_all)} | overrides)
            for overrides, names in zip(label_settings, unused, strict=True)
        ]
