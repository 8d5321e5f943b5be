"""The `--like` flag of `train`: an older model's settings, in place of the flags not given."""

from contextlib import suppress
from dataclasses import asdict, dataclass, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from typer import Context

from densa.cli.flags import flag
from densa.errors import DensaError
from densa.findings import Remedy, warn
from densa.wording import listed

if TYPE_CHECKING:
    from densa.encoding.columns import Column
    from densa.model.model import Model

LIKE = flag("MODEL", "Take this model's target, settings, column kinds and roles.")
Flags = TypeVar("Flags")

_SIGNS = {"increasing": 1, "decreasing": -1}
# A flag on the left also overrides those on the right, which would contradict it.
_OVERRIDES = {
    "target": ("task", "loss", "exposure", "class_weight", "positive", "min_recall", "miss_cost"),
    "test": ("test_size",),
    "min_recall": ("miss_cost",),
    "miss_cost": ("min_recall",),
}


@dataclass(frozen=True)
class Like:
    """`flags` are named and spelled as the command line's."""

    flags: dict[str, Any]
    columns: tuple["Column", ...] = ()

    def applied_to(self, group: Flags) -> Flags:
        names = self.flags.keys() & {field.name for field in fields(group)}  # type: ignore[arg-type]
        return replace(group, **{name: self.flags[name] for name in names})  # type: ignore[type-var]

    def warn_of_changes(self, columns: tuple["Column", ...]) -> None:
        """Of the inputs that one of the two models has, where the other's table lacks them."""
        from densa.encoding.columns import known_by_name

        known = known_by_name([own.name for own in columns], self.columns)
        found = {own.name for own in known.values()}
        if lost := [own.name for own in self.columns if own.is_feature and own.name not in found]:
            message = f"the table lacks {listed(lost)}, which the older model used."
            warn("columns_changed", message, *lost)
        new = [own.name for own in columns if own.is_feature and own.name not in known]
        if new and self.columns:
            message = f"the older model's table lacked {listed(new)}, which this model will need."
            remedy = Remedy("drop", ",".join(new), "keep to the older model's inputs")
            warn("columns_changed", message, *new, remedy=remedy)


def like_model(path: Path | None, context: Context) -> Like:
    if path is None:
        return Like({})
    from densa.encoding.columns import find_column
    from densa.model.file import load_with_settings
    from densa.training.constraints import for_second_class

    model, settings = load_with_settings(path)
    sources = {name: context.get_parameter_source(name) for name in context.params}
    typed = {name: context.params[name] for name, x in sources.items() if x and x.name != "DEFAULT"}
    flags, names = _flags_of(model, settings), [own.name for own in model.labelled_columns]
    with suppress(DensaError):
        if "target" in typed and find_column(typed["target"], names, "") == model.head.name:
            del typed["target"], flags["target"]
    dropped = {*typed, *(other for name in typed for other in _OVERRIDES.get(name, ()))}
    flags = {name: own for name, own in flags.items() if own is not None and name not in dropped}
    if "target" not in typed:  # Constraints are overridden column by column.
        named = ",".join(x for role in (*_SIGNS, "drop") for x in typed.get(role, ())).split(",")
        kept = for_second_class(
            model.monotone, model.head, typed.get("positive") or flags.get("positive")
        )
        for role, sign in _SIGNS.items():
            own = [name for name in kept if kept[name] == sign and name not in named]
            flags[role] = [*own, *typed.get(role, ())] or None
    return Like(flags, model.encoder.columns)


def _flags_of(model: "Model", settings: dict[str, Any]) -> dict[str, Any]:
    """A file without provenance still has its recipe, as filled in, and any offset's role."""
    head, training = model.head, model.training
    flags = asdict(training.recipe if training else model.recipe) | settings
    flags |= {"recipe": flags.pop("name"), "target": head.name, "task": head.task}
    if training:
        flags |= training.roles | {"split": training.split, "test_size": training.test_size}
    else:
        flags["exposure" if head.exposure else "time"] = head.offset
    if flags["hidden"] is not None:
        flags["hidden"] = ",".join(map(str, flags["hidden"])) or "0"
    if isinstance(weights := flags.get("class_weight"), dict):
        flags["class_weight"] = [f"{label}={weight}" for label, weight in weights.items()]
    elif weights:
        flags["class_weight"] = [weights]
    if flags.get("positive") is not None:
        flags["positive"] = str(flags["positive"])
    if isinstance(seed := flags.get("random_state"), int):
        flags["seed"] = seed
    flags["missing"] = list(model.encoder.columns[0].missing_codes) or None
    return flags
