import io
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import densa as library


def predicted(run):
    assert run.status == 0, run.err
    return pl.read_csv(io.StringIO(run.out), schema_overrides={"customer_id": pl.String})


def test_each_row_gets_its_identifier_prediction_and_probabilities(densa, churn_model, customers):
    rows = predicted(densa(f"predict {churn_model} customers.csv"))
    assert rows.columns == ["customer_id", "prediction", "probability_No", "probability_Yes"]
    assert rows["customer_id"].to_list() == customers["customer_id"].to_list()
    expected = library.load(churn_model).predict_proba(customers)
    assert rows[:, 2:].to_numpy() == pytest.approx(expected, abs=1e-6)


def test_another_layout_of_the_same_row_predicts_the_same(densa, churn_model, customers):
    other = customers.head(1).select(
        "spend", pl.lit(1).alias("extra"), "plan", "customer_id", "age"
    )
    other.write_csv("one.csv", separator=";", decimal_comma=True)
    expected = predicted(densa(f"predict {churn_model} customers.csv")).head(1)
    assert_frame_equal(predicted(densa(f"predict {churn_model} one.csv")), expected)


def test_missing_and_unseen_values_are_predicted_with_a_warning(densa, churn_model):
    Path("new.csv").write_text("age,plan,spend\n,gold,900\n4e9,basic,?\n")
    run = densa(f"predict {churn_model} new.csv --json")
    assert [0 <= row["probability_Yes"] <= 1 for row in run.json["predictions"]] == [True, True]
    assert all(words in run.err for words in ["warning:", '"plan"', '"age"'])


def test_a_missing_column_is_named(densa, churn_model, customers):
    customers.drop("age").write_csv("new.csv")
    assert '"age"' in densa(f"predict {churn_model} new.csv").error


@pytest.mark.parametrize("name", ["p.csv", "p.xlsx", "p.parquet"])
def test_predictions_go_to_a_file(densa, churn_model, customers, name):
    assert (
        f"400 predictions to {name}"
        in densa(f"predict {churn_model} customers.csv --out {name}").out
    )
    assert library.read_table(name)["customer_id"].to_list() == customers["customer_id"].to_list()


def test_the_input_is_never_overwritten(densa, churn_model):
    assert (
        "customers.csv" in densa(f"predict {churn_model} customers.csv --out customers.csv").error
    )


def test_swapped_arguments_are_noticed(densa, churn_model):
    assert "not a densa model" in densa("predict customers.csv customers.csv").error


def test_a_saved_model_holds_the_flags_that_trained_it(densa, customers):
    densa("train customers.csv --target Churn --hidden 4 --class-weight yes=3 --seed 5 --out m")
    model = library.load("m")
    assert (model.class_weight, model.random_state) == ({"Yes": 3}, 5)


def test_a_tilde_is_the_home_folder(densa, customers, tmp_path, monkeypatch):
    (home := tmp_path / "home").mkdir()
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("USERPROFILE", str(home))
    assert densa("train customers.csv --target Churn --hidden 4 --out ~/m").status == 0
    assert densa("predict ~/m customers.csv --out ~/p.csv").status == 0
    assert "also an input" in densa("predict ~/m ~/p.csv --out ~/p.csv").error
    assert densa("predict ~/m customers.csv --out ~draft.csv").status == 0
    assert densa("inspect ~draft.csv").status == 0
    library.save(library.load("~/m"), "~/copy")
    assert {path.name for path in home.iterdir()} == {"m", "p.csv", "copy"}


def test_with_input_gives_every_cell_as_it_was_typed(densa, churn_model):
    Path("new.csv").write_text(
        "Spring\n\nnote;age;plan;spend;prediction\n=A1;41,50;PRO;n/a;x\n007;30;basic;1.200,5;y\n"
    )
    text = densa(f"predict {churn_model} new.csv --with-input").out
    rows = pl.read_csv(io.StringIO(text), separator=";", infer_schema=False)
    assert rows.columns[:6] == ["note", "age", "plan", "spend", "prediction_input", "prediction"]
    assert rows[:, :4].rows() == [
        ("'=A1", "41,50", "PRO", "n/a"),
        ("007", "30", "basic", "1.200,5"),
    ]


@pytest.mark.parametrize("mark", [",", "."])
def test_with_input_keeps_semicolons_and_the_decimal_mark(densa, churn_model, mark):
    Path("new.csv").write_text(f"age;plan;spend\n41{mark}5;pro;900\n30;basic;1200{mark}25\n")
    assert densa(f"predict {churn_model} new.csv --with-input --reasons 3 --out p.csv").status == 0
    rows = pl.read_csv("p.csv", separator=";", decimal_comma=mark == ",")
    plain = pl.read_csv(io.StringIO(densa(f"predict {churn_model} new.csv").out))
    assert rows["probability_Yes"].equals(plain["probability_Yes"])
    assert any(reason.startswith(f"age = 41{mark}5 (") for reason in rows.row(0)[-3:])


@pytest.mark.parametrize("name", ["p.xlsx", "p.parquet"])
def test_with_input_gives_numbers_as_numbers_and_codes_as_text(densa, churn_model, customers, name):
    given = customers.with_columns(day=pl.date(2024, 3, 25))
    given.write_csv("new.csv")
    assert densa(f"predict {churn_model} new.csv --with-input --out {name}").status == 0
    written = pl.read_excel(name, engine="openpyxl") if "xlsx" in name else pl.read_parquet(name)
    assert_frame_equal(written[:, :6].cast({pl.Datetime: pl.Date}), given)


def test_with_input_stays_in_line_over_the_blocks_of_a_large_table(
    densa, churn_model, customers, monkeypatch
):
    pl.concat([customers] * 20).write_csv("many.csv")
    alone = predicted(densa(f"predict {churn_model} many.csv"))
    for name, value in [("limits.LARGE_BYTES", 0), ("limits.LARGE_ROWS", 0)]:
        monkeypatch.setattr(f"densa.{name}", value)
    monkeypatch.setattr("densa.io.delimited.BLOCK_SIZE", 5000)
    monkeypatch.setattr("densa.analysis.prediction._MOST_OUTPUTS", 700)
    beside = predicted(densa(f"predict {churn_model} many.csv --with-input"))
    assert_frame_equal(beside[customers.columns], pl.concat([customers] * 20))
    assert_frame_equal(beside[alone.columns], alone)


@pytest.mark.parametrize("flags", ["--json", "--out p.xlsx", "--out p.csv"])
def test_with_input_takes_any_type_of_column(densa, churn_model, customers, flags):
    odd = {"tags": [1, 2], "nan": float("nan"), "wait": pl.duration(days=1), "*": pl.lit(b"x")}
    customers.with_columns(**odd).write_parquet("new.parquet")
    run = densa(f"predict {churn_model} new.parquet --with-input {flags}")
    assert run.status == 0, run.err
