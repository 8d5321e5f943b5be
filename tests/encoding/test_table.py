import json
import subprocess
import sys
import warnings
from dataclasses import replace
from datetime import date

import polars as pl
import pytest
from numpy.testing import assert_array_equal

import densa
from densa import limits
from densa.encoding.encoder import learn_encoder
from densa.encoding.reader import ReadOptions
from densa.encoding.table import load_table, sample_table, stream_table
from densa.errors import DensaError, DensaWarning
from densa.findings import muted

# Notes are no fault.
pytestmark = pytest.mark.filterwarnings(
    "error", "ignore:found no header", "ignore:left out 1,000 rows"
)

HEADER = ["id", "Churn", "code", "spend", "joined"]
ROWS = [
    [f"{i:04}", ["Yes", "No"][i % 2], ["01", "02", "X"][i % 3], f"{i * 50}.5", f"{i}/03/2021"]
    for i in range(1, 29)
]


@pytest.fixture
def load(tmp_path):
    def load(rows, separator=",", options=None, **settings):
        path = tmp_path / "table.csv"
        path.write_text("".join(separator.join(row) + "\n" for row in rows))
        return load_table(path, ReadOptions(**options or {}), **settings)

    return load


def assert_encodes_as(table, training, rows=slice(None)):
    encoder = learn_encoder(training.frame, scaling="standard", columns=training.columns)
    for got, expected in zip(
        encoder.encode(table.frame), encoder.encode(training.frame), strict=True
    ):
        assert_array_equal(got, expected[rows])


@pytest.mark.parametrize("target", ["Churn", "churn", "2"])
def test_the_target_goes_by_name_or_position(load, target):
    assert load([HEADER, *ROWS], target=target, labelled=True).target == "Churn"


@pytest.mark.parametrize(
    ("target", "message"),
    [("chrun", 'Did you mean "Churn"'), ("6", "from 1 to 5"), (None, "with --target")],
)
def test_a_target_that_is_not_there_is_explained(load, target, message):
    with pytest.raises(DensaError, match=message):
        load([HEADER, *ROWS], target=target, labelled=True)


def test_rows_with_no_target_are_left_out_and_counted(load):
    extra = [["0098", "?", "X", "1", "1/03/2021"], ["0099", " yes", "X", "1", "1/03/2021"]]
    with muted() as findings:
        table = load([HEADER, *ROWS, *extra], target="Churn", labelled=True)
    assert table.frame.height == 29
    assert set(table.frame["Churn"]) == {"Yes", "No"}
    assert 'left out 1 row with no "Churn"' in map(str, findings)


def test_a_table_with_no_usable_column_is_refused(load):
    with pytest.raises(DensaError, match=r'no usable column: "id".*use one anyway'):
        load([row[:2] for row in [HEADER, *ROWS]], target="Churn", labelled=True)


def test_flags_name_several_columns(load):
    table = load([HEADER, *ROWS], options={"drop": ("code,5",), "categorical": ("spend",)})
    assert [(c.name, c.kind) for c in table.columns if c.is_feature] == [
        ("Churn", "category"),
        ("spend", "category"),
    ]


def test_a_likely_missing_code_is_suggested_and_then_remembered(load):
    rows = [["x", "y"], *([str(-200 if i % 9 == 0 else i), str(i % 4)] for i in range(40))]
    with pytest.warns(DensaWarning, match=r'"x".*missing="-200"'):
        load(rows)
    table = load(rows, options={"missing": ("-200",)})
    assert table.columns[0].missing == 5
    assert load(rows[:2], like=table.columns).frame["x"].to_list() == [None]


class TestReadingLikeAModel:
    @pytest.fixture
    def training(self, load):
        return load([HEADER, *ROWS], target="Churn", labelled=True)

    def test_one_row_reads_as_it_did_in_training(self, load, training):
        table = load([HEADER, ROWS[3]], like=training.columns)
        assert table.frame.row(0) == ("0004", "Yes", "02", 200.5, date(2021, 3, 4))
        assert [c.name for c in table.columns if c.kind == "identifier"] == ["id"]
        assert_encodes_as(table, training, slice(3, 4))

    def test_order_extras_and_dialect_make_no_difference(self, load, training):
        rows = [["x", *row[:1:-1]] for row in [HEADER, *ROWS]]
        rows = [[cell.replace(".", ",").replace("01", "1") for cell in row] for row in rows]
        assert_encodes_as(load(rows, ";", like=training.columns), training)

    def test_dates_that_rule_out_the_stored_order_are_read_their_own_way(self, load, training):
        table = load([HEADER, [*ROWS[0][:4], "03/25/2021"]], like=training.columns)
        assert table.frame["joined"][0] == date(2021, 3, 25)

    def test_a_date_that_a_spreadsheet_left_as_a_number_is_read(self, load, training):
        table = load([HEADER, [*ROWS[0][:4], "44280"]], like=training.columns)
        assert table.frame["joined"][0] == date(2021, 3, 25)

    def test_a_bad_target_does_not_stop_a_prediction(self, load):
        training = load([["x", "y"], ["1", "2.5"], ["3", "4"]], target="y")
        table = load([["x", "y"], ["1", "inf"], ["3", "to come"]], like=training.columns)
        assert_encodes_as(table, training)

    def test_labels_take_the_models_spelling(self, load, training):
        table = load([HEADER, ["1", "YES ", *ROWS[0][2:]]], like=training.columns, labelled=True)
        assert table.frame["Churn"][0] == "Yes"

    def test_a_missing_column_is_named(self, load, training):
        with pytest.raises(DensaError, match='lacks the column "joined"'):
            load([row[:4] for row in [HEADER, *ROWS]], like=training.columns)
        with pytest.raises(DensaError, match='lacks the target column "Churn"'):
            load([row[2:] for row in [HEADER, *ROWS]], like=training.columns, labelled=True)

    @pytest.mark.parametrize("kept", [(0, 1, 2, 3, 4), (0, 2, 3, 4), (2, 3, 4)])
    @pytest.mark.parametrize("header", [[], [HEADER]])
    @pytest.mark.parametrize("rows", [slice(None), slice(2, 3)])
    def test_a_file_with_no_header_goes_by_position(self, load, kept, header, rows):
        training = load([*header, *ROWS], target="2", labelled=True)
        table = load([[row[i] for i in kept] for row in ROWS[rows]], like=training.columns)
        assert_encodes_as(table, training, rows)

    def test_a_lone_feature_is_not_split(self, load):
        training = load([["home town", "y"], ["New York", "1"], ["Los Angeles", "2"]], target="y")
        table = load([["home town"], ["New York"], ["Los Angeles"]], like=training.columns)
        assert_encodes_as(table, training)


class TestBlocks:
    @pytest.fixture
    def path(self, tmp_path):
        rows = [f"{i / 2},{'rare' if i == 778 else i % 3},{'ab?'[i % 3]}" for i in range(3000)]
        (tmp_path / "table.csv").write_text("\n".join(["x,shop,y", *rows]))
        return tmp_path / "table.csv"

    @pytest.fixture
    def large(self, monkeypatch):
        monkeypatch.setattr(limits, "LARGE_BYTES", 0)
        monkeypatch.setattr(limits, "LARGE_ROWS", 0)
        monkeypatch.setattr("densa.encoding.sampling.MOST_ROWS", 50)

    def test_a_small_table_is_its_own_sample(self, path):
        table = sample_table(path, ReadOptions(categorical=("shop",)), target="y", labelled=True)
        assert (table.is_large, table.rows, table.rare_level_rows) == (False, 2000, None)
        assert [block.height for block in table.blocks()] == [2000]
        assert not list(table.other_blocks())

    def test_a_large_table_gives_each_row_once_and_each_note_once(self, path, large):
        table = sample_table(path, ReadOptions(categorical=("shop",)), target="y", labelled=True)
        assert table.is_large and table.rows == 3000 and 0 < table.frame.height <= 50
        assert "rare" in table.rare_level_rows["shop"].to_list()
        with muted() as findings:
            for _ in range(2):
                xs = pl.concat(block["x"] for block in table.blocks())
                assert sorted(xs) == [i / 2 for i in range(3000) if i % 3 < 2]
        assert list(map(str, findings)) == ['left out 1,000 rows with no "y"']

    def test_other_blocks_are_read_as_loaded_unless_columns_are_given(self, path, large):
        table = sample_table(path, ReadOptions(categorical=("shop",)))
        copy = replace(table, columns=table.columns[:1])
        assert next(copy.other_blocks()).columns == ["x", "shop", "y"]
        assert next(copy.other_blocks(copy.columns)).columns == ["x"]

    def test_a_streamed_table_holds_no_rows(self, path, large):
        whole = load_table(path, ReadOptions(categorical=("shop",)))
        table = stream_table(path, ReadOptions(), whole.columns)
        assert table.frame.is_empty()
        assert pl.concat(table.blocks()).rows() == whole.frame.rows()
        assert table.rows == 3000


CAPPED = """
import resource, sys
from densa.encoding.encoder import learn_encoder
from densa.errors import DensaError
from densa.encoding.table import load_table
resource.setrlimit(resource.RLIMIT_DATA, (2 << 30, 2 << 30))
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
try:
    table = load_table(sys.argv[1], target="1", labelled=True)
    encoder = learn_encoder(table.frame, scaling="standard", columns=table.columns)
    print(*encoder.encode(table.frame).numbers.shape, encoder.indicators)
except DensaError as error:
    print(error)
"""
LARGE = {
    "the limit is 100,000": lambda: ("1," * 3_000_000 + "1\n") * 3,
    "5 99999 0": lambda: "".join(f"{i}.5," * 99_999 + f"{i}.25\n" for i in range(5)),
    "300000 0 1001": lambda: "y,shop\n" + "".join(f"{i % 2},s{i // 3}\n" for i in range(300_000)),
}


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's resource limits")
@pytest.mark.parametrize("outcome", LARGE)
def test_limits_hold_under_a_cap_on_memory_and_time(tmp_path, monkeypatch, outcome):
    monkeypatch.setenv("POLARS_MAX_THREADS", "2")
    (tmp_path / "large.csv").write_text(LARGE[outcome]())
    command = [sys.executable, "-c", CAPPED, tmp_path / "large.csv"]
    assert outcome in subprocess.check_output(command, text=True)


@pytest.mark.slow
def test_real_files_read_as_their_publishers_describe(data_folder):
    warnings.simplefilter("ignore", DensaWarning)
    for facts in json.loads((data_folder / "wild" / "wild.json").read_text()):
        path = data_folder / "wild" / facts["file"]
        table = load_table(path, target=str(facts["target"]), labelled=True)
        assert table.frame.shape == (facts["rows"], facts["columns"]), path.name
        if check := facts.get("check"):
            mean = table.frame.to_series(check["position"] - 1).mean()
            assert mean == pytest.approx(check["mean"]), path.name
        assert_encodes_as(load_table(path, like=table.columns), table)


def test_a_very_wide_file_says_that_it_is_slow_to_read(tmp_path, monkeypatch):
    monkeypatch.setattr("densa.encoding.table._SLOW_COLUMNS", 2)
    (tmp_path / "wide.csv").write_text("a,b,c\n1,2,3\n4,5,7\n")
    with pytest.warns(DensaWarning, match="3 columns, so reading it takes a while"):
        sample_table(tmp_path / "wide.csv", ReadOptions())


@pytest.mark.parametrize("gap", [0, 10_000])
def test_a_number_stays_one_beside_text_with_a_decimal_comma(tmp_path, gap):
    rows = [{"p": p} for p in [12.125, 3.5, *[7] * gap, "20,5", "1,25"]]
    (tmp_path / "t.json").write_text(json.dumps(rows))
    expected = [12.125, 3.5, *[7] * gap, 20.5, 1.25]
    assert load_table(tmp_path / "t.json").frame["p"].to_list() == expected
    amounts = pl.DataFrame({"p": [p / 8 for p in range(200)]})
    model = densa.TabularRegressor(recipe="plain", epochs=2, random_state=0)
    with muted():
        model.fit(amounts, amounts["p"].to_numpy())
        assert_array_equal(
            model.predict(rows), model.predict(pl.DataFrame({"p": expected}, strict=False))
        )


@pytest.mark.parametrize(
    ("trained", "doubtful", "odd", "read"),
    [
        ("{n}/03/2021", "03/09/2022", "09/25/2022", date(2022, 3, 9)),
        ("{n}.5", "12.125", "20,5", 12125),
    ],
)
def test_cells_that_overrule_the_trained_spelling_say_so(tmp_path, trained, doubtful, odd, read):
    def table(cells, **how):
        (tmp_path / "t.tsv").write_text("x\tn\n" + "".join(f"{cell}\t1\n" for cell in cells))
        with muted() as findings:
            found = load_table(tmp_path / "t.tsv", **how)
        return found, [own for own in findings if own.code == "ambiguous_cells"]

    columns = table([trained.format(n=n) for n in range(1, 29)])[0].columns
    found, (warning,) = table([doubtful, odd], like=columns)
    assert found.frame["x"][0] == read and doubtful in warning.message
    assert not table([odd], like=columns)[1] and not table([doubtful], like=columns)[1]
