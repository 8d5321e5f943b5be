"""scikit-learn's optimiser settings and three schedules, and what `partial_fit` keeps of them."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from densa.engine.learner import Learner, Optimiser
from densa.network.activations import Array

_SLOWDOWN, _LEAST_RATE = 5.0, 1e-6


class Settings(NamedTuple):
    """Fixed when an optimiser is made. `alpha` and `batch_size` are read at every call."""

    name: str
    first_rate: float
    momentum: float
    beta_2: float = 0.0
    epsilon: float = 0.0
    schedule: str = "constant"
    power: float = 0.0


def settings_of(model: Any) -> Settings:
    rate = float(model.learning_rate_init)
    if model.solver == "adam":
        return Settings("adam", rate, model.beta_1, model.beta_2, model.epsilon)
    name = "nesterov" if model.nesterovs_momentum else "momentum"
    return Settings(
        name if model.momentum else "sgd",
        rate,
        model.momentum,
        schedule=model.learning_rate,
        power=model.power_t,
    )


@dataclass
class RunningOptimiser:
    settings: Settings
    learning_rate: float
    steps: int = 0
    moments: list[list[Array]] = field(default_factory=list)
    # The learner that made these moments, under all that it was made for. Whoever uses it takes
    # it out, so a failed call or a copy of the model never meets one that has moved on.
    spare: dict[Any, Learner] = field(default_factory=dict, compare=False, repr=False)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "spare": {}}

    def for_engine(self, batch_size: int, alpha: float) -> Optimiser:
        name, _, momentum, beta_2, epsilon, *_ = self.settings
        return Optimiser(name, batch_size, momentum, beta_2, epsilon, alpha)

    def end_epoch(self, rows_seen: int) -> None:
        if self.settings.schedule == "invscaling":
            self.learning_rate = self.settings.first_rate / (rows_seen + 1) ** self.settings.power

    def slow_down(self) -> bool:
        """Answer a stall with a lower rate, if the schedule does that and has room left."""
        if self.settings.schedule != "adaptive" or self.learning_rate <= _LEAST_RATE:
            return False
        self.learning_rate /= _SLOWDOWN
        return True
