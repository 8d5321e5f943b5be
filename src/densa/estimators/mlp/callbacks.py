"""scikit-learn's callback protocol: a fit is a task, with a subtask per epoch or iteration."""

from collections.abc import Callable
from typing import Any

from densa.errors import DensaError
from densa.estimators.mlp.job import Listener, Outcome

try:
    from sklearn.callback import CallbackSupportMixin
except ImportError:

    class CallbackSupportMixin:  # type: ignore[no-redef]
        def set_callbacks(self, *callbacks: Any) -> None:
            raise DensaError("callbacks need scikit-learn 1.9 or later. Upgrade it.")


class _Subtasks:
    def __init__(self, root: Any, name: str, arguments: dict[str, Any]) -> None:
        self._root, self._name, self._arguments = root, name, arguments
        self._open: Any = None

    def begin(self) -> None:
        self._open = self._root.subcontext(task_name=self._name)
        self._open.call_on_fit_task_begin(**self._arguments)

    def end(self, attributes: Callable[[], dict[str, Any]] | None) -> bool:
        ending, self._open = self._open, None
        return ending is not None and ending.call_on_fit_task_end(
            **self._arguments, reconstruction_attributes=attributes
        )

    def __call__(self, attributes: Callable[[], dict[str, Any]], last: bool) -> bool:
        stop = self.end(attributes)
        if not (stop or last):
            self.begin()
        return stop


def solve_aloud(
    model: Any, solve: Callable[[Listener], Outcome], data: dict[str, Any], incremental: bool
) -> Outcome:
    """Run `solve`, and tell the model's callbacks. `data` is what their hooks may ask for."""
    from sklearn.callback import with_callbacks

    return with_callbacks(_solve_as_task)(model, solve, data, incremental)


def _solve_as_task(
    model: Any, solve: Callable[[Listener], Outcome], data: dict[str, Any], incremental: bool
) -> Outcome:
    arguments, in_full = {"estimator": model, **data}, model.solver == "lbfgs"
    root = model._init_callback_context(
        task_name="partial_fit" if incremental else "fit",
        max_subtasks=1 if incremental and not in_full else model.max_iter,
    )
    root.call_on_fit_task_begin(**arguments)
    subtasks = _Subtasks(root, "lbfgs-iter" if in_full else "epoch", arguments)
    subtasks.begin()
    outcome = solve(subtasks)
    subtasks.end(None)
    root.call_on_fit_task_end(**arguments, reconstruction_attributes={})
    return outcome
