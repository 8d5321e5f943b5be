"""Let pickles of earlier releases find the classes that have moved since.

A pickle names each class by its module. Importing a module that is gone gives a stand-in, which
looks each name up in its new place. A class whose fields have changed has a `__setstate__`.
"""

from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType

# Under `densa`: an old module, or one of its names, and where that is now.
_MOVED = {
    "analysis.headline": "analysis.evaluation",
    "analysis.scoring": "model.metrics",
    "encoding.inputs:CodeInput": "encoding.categories:CodeInput",
    "encoding.inputs:NumberInput": "encoding.numbers:NumberInput",
    "estimators.mlp.classifier": "estimators.mlp",
    "estimators.mlp.regressor": "estimators.mlp",
    "estimators.mlp.optimiser:RunningOptimiser": "estimators.mlp.stochastic:SolverState",
    "estimators.mlp.optimiser:Settings": "estimators.mlp.stochastic:SolverSettings",
    "model.targets:Classes": "model.classification:Classification",
    "model.targets:Quantity": "model.regression:Regression",
    "model.trend": "model.regression",
    "network.embedding": "network.layers",
    "scoring.metrics": "model.metrics",
    "study.comparison": "analysis.comparison",
    "study.evaluation": "analysis.evaluation",
    "study.evaluation:Answers": "analysis.evaluation:ScoredRows",
    "study.explanation": "analysis.explanation",
    "study.search": "analysis.search",
    "study.tracing": "analysis.tracing",
    "study.training": "analysis.training",
    "study.trials": "analysis.search",
}
_OLD_MODULES = {"scoring", "study", *(place.partition(":")[0] for place in _MOVED)}


class _OldModule(ModuleType):
    def __getattr__(self, name: str) -> object:
        old = self.__name__.removeprefix("densa.")
        place = _MOVED.get(f"{old}:{name}") or _MOVED.get(old)
        if place is None or name.startswith("__"):
            raise AttributeError(name)
        module, _, new_name = place.partition(":")
        return getattr(import_module(f"densa.{module}"), new_name or name)


class OldModuleFinder:
    """For the end of `sys.meta_path`, where it is asked only for modules that do not exist."""

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        is_old = name.startswith("densa.") and name.removeprefix("densa.") in _OLD_MODULES
        return ModuleSpec(name, self, is_package=True) if is_old else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return _OldModule(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        pass
