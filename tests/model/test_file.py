import json
import pickle
from dataclasses import replace
from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal, assert_equal
from safetensors import safe_open
from safetensors.numpy import save_file

from densa import DensaError
from densa.io.tensors import checksum
from densa.model import file as model_file
from densa.model.classification import Threshold
from densa.model.file import load_model, save_model
from densa.model.model import History
from densa.model.recipe import HEADS, recipe_of
from densa.training.dataset import Dataset, Examples
from densa.training.fit import fit

RANDOM = np.random.default_rng(0)
FRAME = pl.DataFrame(
    {
        "size": [None, *RANDOM.normal(size=119)],
        "colour": RANDOM.choice(["red", "green", "bleu clair"], 120),
        "day": [date(2020, 1, 1) + timedelta(int(days)) for days in RANDOM.integers(900, size=120)],
    }
)
SIZE = FRAME["size"].fill_null(0).to_numpy()
TARGETS = {"classification": np.digitize(SIZE, [-0.5, 0.5]), "regression": 100 * SIZE}


def fitted(name, task):
    settings = {"recipe": name, "hidden": 5, "members": 2, "epochs": 40, "learning_rate": 0.03}
    dataset = Dataset(Examples(FRAME, TARGETS[task]), "y", HEADS[task], seed=0)
    return fit(dataset, recipe_of(settings)).model


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("models") / "m.densa"
    model = fitted("tuned", "classification")
    save_model(replace(model, head=replace(model.head, threshold=Threshold(2, 0.1))), path)
    return path


def parts_of(path):
    with safe_open(path, framework="numpy") as file:
        names = file.keys()
        return json.loads(file.metadata()["densa"]), {name: file.get_tensor(name) for name in names}


def rewritten(beside, header, tensors):
    """With a checksum that matches, so that the other checks are reached."""
    path = beside.with_name("changed.densa")
    header = {key: value for key, value in header.items() if key != "checksum"}
    header["checksum"] = checksum(header, tensors)
    save_file(tensors, path, metadata={"densa": json.dumps(header)})
    return path


@pytest.mark.parametrize("task", TARGETS)
@pytest.mark.parametrize("name", ["plain", "tuned"])
def test_a_loaded_model_is_the_saved_one(name, task, tmp_path):
    model = fitted(name, task)
    save_model(model, tmp_path / "m.densa")
    loaded = load_model(tmp_path / "m.densa")
    assert_array_equal(loaded.predict(FRAME), model.predict(FRAME))
    for part in ["encoder", "recipe", "histories", "parameters", "findings", "distributions"]:
        assert getattr(loaded, part) == getattr(model.shareable, part)
    assert_equal(vars(loaded.head), vars(model.head))


def test_a_history_that_ended_in_divergence_is_kept(saved, tmp_path):
    history = History((1.0, np.inf), (1.0, np.nan), 1, "diverged")
    model = load_model(saved)
    members = tuple(replace(member, history=history) for member in model.members)
    save_model(replace(model, members=members), tmp_path / "m.densa")
    assert_array_equal(load_model(tmp_path / "m.densa").histories[0].validation_loss, [1, np.nan])


@pytest.mark.parametrize("share", [0.01, 0.3, 0.999])
def test_a_truncated_file_is_called_so(saved, tmp_path, share):
    content = saved.read_bytes()
    (tmp_path / "cut.densa").write_bytes(content[: int(share * len(content))])
    with pytest.raises(DensaError, match="cut short"):
        load_model(tmp_path / "cut.densa")


def test_no_changed_byte_changes_the_model_unnoticed(saved, tmp_path):
    content = saved.read_bytes()
    key, half = content.index(b"checksum"), len(content) // 2
    damaged = [content[:half].ljust(len(content), b"\0")]
    for at in [*range(key, key + 20), *range(30, len(content), 97)]:
        damaged.append(content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :])
    for changed in damaged:
        (tmp_path / "m.densa").write_bytes(changed)
        try:
            load_model(tmp_path / "m.densa")
        except DensaError:
            continue
        # A float's 17th digit may not change its value.
        assert parts_of(tmp_path / "m.densa")[0] == parts_of(saved)[0]
        assert changed.endswith(content[8 + int.from_bytes(content[:8], "little") :])


def test_a_long_header_goes_into_a_tensor(saved, tmp_path, monkeypatch):
    monkeypatch.setattr(model_file, "_MAX_HEADER_BYTES", 1000)
    save_model(load_model(saved), tmp_path / "m.densa")
    assert "header" in parts_of(tmp_path / "m.densa")[1]
    assert load_model(tmp_path / "m.densa").encoder == load_model(saved).encoder


@pytest.mark.slow
def test_a_header_past_the_limit_of_safetensors_is_saved(saved, tmp_path):
    origin = {"text": '"' * 26_000_000}  # Escaped twice, each takes four bytes.
    save_model(replace(load_model(saved), origin=origin), tmp_path / "m.densa")
    assert load_model(tmp_path / "m.densa").origin == origin


def test_a_foreign_file_is_called_so(tmp_path):
    save_file({"weights": np.ones(3)}, tmp_path / "other")
    (tmp_path / "pickle").write_bytes(pickle.dumps({"densa": 1}))
    (tmp_path / "empty").touch()
    for path in tmp_path.iterdir():
        with pytest.raises(DensaError, match="not a densa model"):
            load_model(path)


def test_a_newer_file_asks_for_an_upgrade(saved):
    newer = model_file.VERSION + 1
    with pytest.raises(DensaError, match=rf"version {newer} .* Upgrade"):
        load_model(rewritten(saved, {"version": newer}, {}))


@pytest.mark.parametrize(
    "change",
    [
        lambda array: array[:-1],
        lambda array: array[..., :-1],
        lambda array: array[..., None],
        lambda array: array.astype(np.float64),
        lambda array: array * np.nan,
    ],
)
def test_no_tensor_of_the_wrong_shape_or_type_reaches_the_engine(saved, change):
    header, tensors = parts_of(saved)
    for name, array in tensors.items():
        if array.size:
            changed = tensors | {name: np.ascontiguousarray(change(array))}
            with pytest.raises(DensaError, match="damaged"):
                load_model(rewritten(saved, header, changed))


@given(st.randoms(), st.sampled_from([None, -1, 0, 10**6, "x", [], {}]))
@pytest.mark.filterwarnings("ignore")
def test_a_changed_header_is_refused_or_still_gives_probabilities(saved, random, value):
    header, tensors = parts_of(saved)
    place, key = header, random.choice(list(header))
    while isinstance(inner := place[key], dict | list) and inner and random.random() < 0.9:
        place, key = (
            inner,
            random.choice(list(inner if isinstance(inner, dict) else range(len(inner)))),
        )
    place[key] = value
    try:
        probabilities = load_model(rewritten(saved, header, tensors)).predict_estimates(FRAME)
    except DensaError:
        return
    assert probabilities.sum(axis=1) == pytest.approx(1)
