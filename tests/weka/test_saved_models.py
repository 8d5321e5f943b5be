import io
import json
import re
from pathlib import Path

import polars as pl
import pytest
from numpy.testing import assert_allclose
from safetensors import safe_open
from safetensors.numpy import save_file

from densa import TabularClassifier, read_table, save

LISTING = "-classifications 'CSV -use-tab -decimals 9 -distribution'"


def listed(result):
    assert result.status == 0, result.err
    return [line.split("\t") for line in result.out.splitlines() if re.match(r"\d+\t", line)]


def predicted(densa, line):
    result = densa(f"predict {line}")
    assert result.status == 0, result.err
    return pl.read_csv(io.StringIO(result.out))


@pytest.mark.parametrize("flags", ["", "-B", "-I -L 1e-9", "-c 2", "-c 3 -H 0", "-H 3,2 -V 20"])
def test_predict_gives_wekas_probabilities(densa, shop, flags):
    rows = listed(densa(f"weka -t shop.arff -T later.arff -N 40 -d m {flags} {LISTING}"))
    table = predicted(densa, "m later.arff")
    for row, ours in zip(rows, table.iter_rows(named=True), strict=True):
        number, label = row[2].split(":")
        probability = float(row[3 + int(number)].removeprefix("*"))
        assert (ours["prediction"], ours[f"probability_{label}"]) == (
            label,
            pytest.approx(probability, abs=1e-5),
        )


@pytest.mark.parametrize("flags", ["-c 6", "-c 6 -C -L 0.01", "-c 1 -B -H 0 -L 0.01", "-c 5"])
def test_predict_gives_wekas_values(densa, shop, flags):
    rows = listed(densa(f"weka -t shop.arff -T later.arff -N 40 -d m {flags} {LISTING}"))
    values = predicted(densa, "m later.arff")["prediction"]
    assert_allclose(values, [float(row[2]) for row in rows], atol=1e-3)


def test_evaluate_gives_wekas_accuracy(densa):
    out = densa("weka -t sample:wdbc -N 5 -no-cv -d m").out
    right = int(re.search(r"Correctly Classified Instances +(\d+)", out)[1])
    assert json.loads(densa("evaluate m sample:wdbc --json").out)["accuracy"] == right / 569


@pytest.mark.parametrize("flags", ["", "-c 3 -H 0"])
def test_trace_gives_wekas_probability(densa, shop, flags):
    row = listed(densa(f"weka -t shop.arff -T later.arff -N 40 -d m {flags} {LISTING}"))[1]
    traced = json.loads(densa("trace m later.arff --row 2 --json").out)
    number, label = row[2].split(":")
    assert traced["prediction"] == label
    probability = float(row[3 + int(number)].removeprefix("*"))
    assert traced["probabilities"][label] == pytest.approx(probability, abs=1e-5)


@pytest.mark.parametrize(("target", "cause"), [("last", "spend"), ("6", "unit price")])
def test_explain_finds_the_column_that_the_target_was_made_from(densa, shop, target, cause):
    densa(f"weka -t shop.arff -c {target} -N 40 -no-cv -d m")
    importances = json.loads(densa("explain m shop.arff --json").out)["importances"]
    assert importances[0]["column"] == cause


@pytest.mark.parametrize("target", ["last", "6"])
def test_a_loaded_model_prints_the_same_to_the_last_digit(densa, shop, target):
    files = f"-t shop.arff -T later.arff -c {target}"
    trained, loaded = densa(f"weka {files} -N 9 -d m").out, densa(f"weka {files} -l m").out
    assert "Threshold" in loaded
    assert re.sub(r"Time.*", "", trained).endswith(re.sub(r"Time.*", "", loaded))


def test_a_model_from_train_is_tested_too(densa):
    densa("train sample:wdbc --hidden 3 --epochs 5 --out m")
    accuracy = json.loads(densa("evaluate m sample:wdbc --json").out)["accuracy"]
    out = densa("weka -l m -T sample:wdbc").out
    assert re.search(rf"Correctly Classified Instances +{round(accuracy * 569)} ", out)


@pytest.mark.parametrize("target", ["", "-c diagnosis"])
def test_a_model_saved_from_python_is_tested_on_its_target(densa, target):
    table = read_table("sample:wdbc")
    X, y = table.drop("diagnosis"), table["diagnosis"]
    model = TabularClassifier(hidden=3, random_state=0).fit(X, y)
    save(model, "m")
    out = densa(f"weka -l m -T sample:wdbc {target}").out
    assert re.search(rf"Correctly Classified Instances +{round(model.score(X, y) * 569)} ", out)


def test_a_java_model_is_named_as_such(densa, shop):
    Path("java.model").write_bytes(b"\xac\xed\x00\x05sr\x00/weka.classifiers")
    status, _, err = densa("weka -l java.model -T later.arff")
    assert (status, "Java" in err) == (2, True)


def test_another_target_than_the_models_is_refused(densa, shop):
    densa("weka -t shop.arff -N 1 -no-cv -d m")
    assert 'predicts "verdict"' in densa("weka -l m -T later.arff -c 1").err


@pytest.mark.parametrize(
    ("key", "value"),
    [("one_hot", False), ("prior", [1]), ("weights", [[[1]]]), ("header", None), ("biases", "x")],
)
def test_damaged_weights_are_refused(densa, shop, key, value):
    densa("weka -t shop.arff -N 1 -no-cv -d m")
    with safe_open("m", framework="numpy") as file:
        header, names = json.loads(file.metadata()["densa"]), file.keys()
        tensors = {name: file.get_tensor(name) for name in names}
    header["origin"]["weka"][key] = value
    save_file(tensors, "bad", {"densa": json.dumps(header)})
    status, _, err = densa("weka -l bad -T later.arff")
    assert (status, "is damaged" in err) == (2, True)
