"""Test a saved model, whichever command made it."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from densa.errors import DensaError
from densa.files.folders import expanded
from densa.model.tables import load_table
from densa.model.targets import Classes
from densa.store.model_file import load_with_settings
from densa.study.evaluation import labelled_columns
from densa.weka.instances import Attribute, Header, Instances
from densa.weka.printout import weights_by_node
from densa.weka.reading import attribute_of, find_target, instances_of, read_test
from densa.weka.saving import perceptron_of

_JAVA_MARKS = (b"\xac\xed", b"\x1f\x8b")  # serialised, and that gzipped


class Loaded:
    def __init__(
        self, path: str, target: str | None, tell: Callable[[Sequence[str]], None]
    ) -> None:
        _refuse_java(expanded(path))
        self.model, self.settings = load_with_settings(Path(path))
        self._tell = tell
        try:
            self._perceptron = perceptron_of(self.model)
        except ValueError:
            raise DensaError(
                f"{path} is damaged (Weka's weights). Copy it again, or retrain."
            ) from None
        names, own = (
            [column.name for column in labelled_columns(self.model)],
            self.model.target.name,
        )
        if target is not None and (named := names[find_target(target, names, path)]) != own:
            raise DensaError(
                f'-c {target} is "{named}", but {path} predicts "{own}". Leave -c out.'
            )

    def description(self) -> str:
        if self._perceptron is None:
            return f"densa's {self.model.recipe.name} model, {self.model.parameters} weights\n"
        return weights_by_node(self._perceptron)

    def answers(self, source: str) -> tuple[Instances, np.ndarray]:
        if self._perceptron is None:
            return self._ordinary_answers(source)
        data, _, notes = read_test(source, self._perceptron.header, self.model.encoder.columns)
        self._tell(notes)
        return data, self._perceptron.answers(data)

    def _ordinary_answers(self, source: str) -> tuple[Instances, np.ndarray]:
        model, name = self.model, self.model.target.name
        table = load_table(source, like=labelled_columns(model))
        self._tell(table.notes)
        if isinstance(model.target, Classes):
            target = Attribute(name, tuple(map(str, model.target.classes.tolist())))
            answers = model.probabilities(table.frame)
        else:
            target, answers = Attribute(name), model.predict(table.frame)[:, None]
        attributes = {cells.name: attribute_of(cells) for cells in table.frame} | {name: target}
        header = Header(tuple(attributes.values()), list(attributes).index(name))
        return instances_of(table.frame, header, None, table.name), answers


def _refuse_java(path: Path) -> None:
    if path.is_file():
        with path.open("rb") as file:
            opening = file.read(9)
        # A safetensors file opens with a length, which could be any two bytes, and then a brace.
        if opening.startswith(_JAVA_MARKS) and opening[8:] != b"{":
            raise DensaError(
                f"{path} is a model that Java saved, which densa cannot open. Train it again "
                "with densa weka -d and the same flags: the weights come out the same."
            )
