from pathlib import Path


def kinds(run):
    return [column["kind"] for column in run.json["columns"]]


def test_each_column_has_its_kind_and_missing_count(densa, customers):
    customers.with_columns(customers["age"].scatter([3, 5], None)).write_csv("customers.csv")
    run = densa("inspect customers.csv --json")
    assert run.json["rows"] == 400
    assert kinds(run) == ["identifier", "number", "category", "number", "category"]
    assert [column["missing"] for column in run.json["columns"]] == [0, 2, 0, 0, 0]
    assert "400 rows, 5 columns" in densa("inspect customers.csv").out


def test_flags_override_the_reading(densa):
    Path("t.csv").write_text("1,-200\n2,5.5\n1,6.5\n3,8.25\n")
    run = densa("inspect t.csv --no-header --categorical 1 --missing -200 --json")
    assert kinds(run) == ["category", "number"]
    assert (run.json["rows"], run.json["columns"][1]["missing"]) == (4, 1)


def test_examples_lose_a_final_zero_only_if_they_are_numbers(densa):
    Path("t.csv").write_text("release,size\nv2.1.0,1.0\nv2.1.1,2.5\n")
    examples = [column["examples"] for column in densa("inspect t.csv --json").json["columns"]]
    assert examples == [["v2.1.0", "v2.1.1"], ["1", "2.5"]]
