import io
import re
import shlex
import subprocess
import sys

import numpy as np
import openpyxl
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import densa

expect = pytest.importorskip("playwright.sync_api").expect
pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::densa.DensaWarning")]


def houses(rows, seed=0):
    random = np.random.default_rng(seed)
    area, zone = random.integers(40, 200, rows), random.choice([10, 20, 30], rows)
    price = 2000 * area + 90_000 * (zone == 20) + random.integers(-9000, 9000, rows)
    agent = random.choice(["Ann", "Bo"], rows)
    return pl.DataFrame({"area": area, "zone": zone, "agent": agent, "price": price})


@pytest.fixture
def room(app, open_tab):
    return open_tab(f"{app.address}#predict")


def click(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def figures(locator):
    return [float(x.replace(",", "")) for x in re.findall(r"-?\d[\d,.]*", locator.inner_text())]


def run_code(page, result, folder):
    """The output of the command that a result shows, and the Python beside it."""
    command, python = page.locator(f"#{result}-code pre").all_text_contents()
    command = command.replace("densa ", f"{shlex.quote(sys.executable)} -m densa ", 1)
    if command.startswith("printf") and sys.platform == "win32":
        pytest.skip("this command is for a POSIX shell")
    return subprocess.check_output(command, shell=True, cwd=folder, timeout=300), python


def test_from_a_workbook_to_its_filled_copy(room, choose, download, tmp_path, monkeypatch):
    table, book = houses(150), openpyxl.Workbook()
    for row in [("name", "phone"), ("Ann", 5), ("Bo", 6)]:
        book.active.append(row)
    sheet = book.create_sheet("Sales")
    sheet.append(table.columns)
    for number, row in enumerate(table.rows()):
        sheet.append(row[:3] if number in (5, 6) else row)
    book.save(tmp_path / "houses.xlsx")
    monkeypatch.chdir(tmp_path)

    choose(room, "Open a table or model…", "houses.xlsx")
    room.get_by_label("Sheet").select_option("Sales")
    expect(room.locator("#table h2")).to_have_text("houses.xlsx: 150 rows, 4 columns")
    room.get_by_label("Kind of zone").select_option("category")
    room.get_by_role("checkbox", name="agent").uncheck()
    room.locator("#target").select_option("price")
    expect(room.locator("tr.target")).to_contain_text("price")
    click(room, "Train")
    room.get_by_role("progressbar").wait_for()
    room.reload()
    report = room.frame_locator("#report iframe")
    expect(report.locator("h1")).to_contain_text('"price" from the sheet "Sales" of houses.xlsx')
    assert "What drives it" in download(room.get_by_text("Download report")).read_text("utf-8")
    model = densa.load(download(room.get_by_role("link", name="Download model")))

    # The form: its figures are the downloaded model's, and those of the code that it shows.
    room.locator("#one").get_by_label("zone").select_option("20")
    room.locator("#one").get_by_role("spinbutton", name="area").fill("150")
    row = [{"area": 150, "zone": "20"}]
    assert model.predict(row) == pytest.approx(390_000, rel=0.05)
    expect(room.locator(".prediction")).to_have_text(f"{model.predict(row)[0]:,.0f}")
    assert_allclose(figures(room.locator(".range"))[1:], model.predict_interval(row)[0], atol=1)
    for name, value in zip(["area", "zone"], densa.reasons(model, row).values[0], strict=True):
        expect(room.locator("#reasons")).to_contain_text(f"{name}{float(f'{value:.3g}'):+,.0f}")
    printed, python = run_code(room, "row", tmp_path)
    assert_allclose(pl.read_csv(io.BytesIO(printed))["prediction"], model.predict(row))
    exec(python, names := {})
    assert_array_equal(names["model"].predict(names["X"]), model.predict(row))

    new = houses(20, seed=1).drop("price")
    _, python = run_code(room, "train", tmp_path)
    assert_array_equal(densa.load("houses.densa").predict(new), model.predict(new))
    exec(python, names := {})
    assert_array_equal(names["model"].predict(new), model.predict(new))

    new.write_csv("new.csv")
    choose(room, "Predict for another file…", "new.csv")
    predicted = pl.read_csv(download(room.get_by_text("Download new-predictions.csv")))
    assert predicted.columns == [*new.columns, "prediction", "low", "high"]
    assert_allclose(predicted["prediction"], model.predict(new), rtol=1e-6)
    run_code(room, "predict", tmp_path)
    assert pl.read_csv("new-predictions.csv").equals(predicted)

    click(room, "Fill in the 2 missing")
    filled = openpyxl.load_workbook(download(room.get_by_text("Download houses-filled.xlsx")))
    assert filled.sheetnames == book.sheetnames
    prices = [cell.value for cell in filled["Sales"]["D"][1:]]
    assert prices[7:] == table["price"][7:].to_list()
    assert_allclose(prices[5:7], table["price"][5:7], atol=25_000)
    run_code(room, "fill", tmp_path)
    again = openpyxl.load_workbook("houses-filled.xlsx")
    assert list(again["Sales"].values) == list(filled["Sales"].values)


def test_a_column_is_read_as_text_and_its_words_move_the_prediction(room, choose, tmp_path):
    random = np.random.default_rng(0)
    is_good, things = random.random(300) < 0.5, random.choice(["soup", "tea", "cake"], 300)
    notes = np.char.add(np.where(is_good, "lovely ", "awful "), things)
    stars = (2 + 2 * is_good + random.normal(0, 0.5, 300)).round(2)
    pl.DataFrame({"note": notes, "stars": stars}).write_csv(tmp_path / "notes.csv")
    choose(room, "Open a table or model…", tmp_path / "notes.csv")
    room.get_by_label("Kind of note").select_option("text")
    expect(room.locator("#table-code")).to_contain_text("--text note")
    room.locator("#target").select_option("stars")
    click(room, "Train")
    for note, expected in [("lovely bread", r"^(3\.[3-9]|4)"), ("awful bread", r"^(1|2\.[0-6])")]:
        room.locator("#one").get_by_role("textbox", name="note").fill(note)
        expect(room.locator(".prediction")).to_have_text(re.compile(expected))


def test_a_dropped_file_asks_its_question_and_a_bad_one_loses_nothing(room, choose, tmp_path):
    lines = [f"{n % 11 + 1:02}/{n % 7 + 1:02}/2024,{n % 9}" for n in range(40)]
    make = """text => {
      const dropped = new DataTransfer();
      dropped.items.add(new File([text], "days.csv"));
      return dropped;
    }"""
    room.get_by_text("Drop a table here").wait_for()
    dropped = room.evaluate_handle(make, "\n".join(["day,sold", *lines]))
    room.dispatch_event("body", "drop", {"dataTransfer": dropped})
    click(room, "Day first")
    expect(room.locator("#columns")).to_contain_text("2024-01-01 to 2024-07-10")
    assert "--date-order dmy" in room.locator("#table-code").text_content()

    (tmp_path / "bare.csv").write_text("a,b\n")
    choose(room, "Open a table or model…", tmp_path / "bare.csv")
    expect(room.locator("#table")).to_contain_text("bare.csv has a header but no rows.")
    with (tmp_path / "huge.csv").open("wb") as huge:
        huge.truncate(200_000_001)
    choose(room, "Open a table or model…", tmp_path / "huge.csv")
    expect(room.locator("#problem")).to_contain_text("at most 200 MB")
    room.reload()
    expect(room.locator("#columns")).to_contain_text("2024-01-01 to 2024-07-10")


def test_stop_keeps_the_best_model_and_another_tab_is_undisturbed(
    app, room, open_tab, choose, download, tmp_path
):
    X = pl.DataFrame(np.random.default_rng(0).normal(size=(100_000, 4)), list("abcd"))
    X.with_columns(sign=X["a"] * X["b"] > 0).write_parquet(tmp_path / "long.parquet")
    other = open_tab(f"{app.address}#predict")
    click(other, "sample: wdbc")
    choose(room, "Open a table or model…", tmp_path / "long.parquet")
    room.locator("#target").select_option("sign")
    click(room, "Train")
    expect(room.locator("#train-left")).to_have_text(re.compile(r"[1-9]\d?%, about \d+ \w+ left"))
    click(room, "Stop, and keep the best so far")
    expect(room.locator("#report")).to_contain_text("You stopped this early")
    model = densa.load(download(room.get_by_role("link", name="Download model")))
    assert model.score(X[:500], (X["a"] * X["b"] > 0)[:500]) > 0.9

    other.reload()
    expect(other.locator("#table h2")).to_contain_text("wdbc: 569 rows")
    expect(other.locator("#report")).to_be_hidden()


def test_it_says_whether_a_simpler_model_would_do(room, choose, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    houses(40).write_csv("few.csv")
    choose(room, "Open a table or model…", "few.csv")
    room.locator("#target").select_option("price")
    click(room, "Would a simpler model do?")
    verdict = room.frame_locator("#comparison iframe").locator(".conclusion").inner_text()
    printed, _ = run_code(room, "compare", tmp_path)
    assert verdict in printed.decode()


def test_a_saved_model_opens_from_the_command_or_the_page(start_app, open_tab, choose, tmp_path):
    table = houses(100)
    X, y = table.drop("price"), (table["price"] > 270_000).alias("dear")
    model = densa.TabularClassifier(hidden=4, learning_rate=0.03, random_state=0).fit(X, y)
    densa.save(model, tmp_path / "dear.densa")
    room = open_tab(start_app(tmp_path / "dear.densa").address)
    for name, value in [("area", "190"), ("zone", "20")]:
        room.get_by_role("spinbutton", name=name).fill(value)
    room.get_by_label("agent").select_option("Bo")
    chance = model.predict_proba([{"area": 190, "zone": 20, "agent": "Bo"}])[0, 1]
    expect(room.locator("#answer")).to_contain_text(f"True{chance:.1%}")
    expect(room.locator("#reasons")).to_contain_text("the chance of “True”")

    (tmp_path / "cut.densa").write_bytes((tmp_path / "dear.densa").read_bytes()[:-40])
    choose(room, "Open a table or model…", tmp_path / "cut.densa")
    expect(room.locator("#problem")).to_contain_text(re.compile("^cut.densa .*damaged"))
    expect(room.get_by_role("spinbutton", name="area")).to_have_value("190")

    X, y = table.drop("price"), table["price"]
    densa.save(densa.TabularRegressor(hidden=2, epochs=2).fit(X, y), tmp_path / "price.densa")
    choose(room, "Open a table or model…", tmp_path / "price.densa")
    expect(room.locator("#answer")).to_contain_text("90% range")


def test_names_and_cells_stay_text_in_both_rooms(room, choose, tmp_path):
    name, cell, target = "<img src=x onerror=alert(1)>", "<b>'$(id)'</b>", "</title><u>y</u>"
    table = houses(60)
    is_dear = table["price"] > 270_000
    columns = {
        name: table["area"],
        "__proto__": table["zone"],
        "<b>leak</b>": is_dear,
        "kind": np.where(table["agent"] == "Bo", cell, "=1+1"),
        target: np.where(is_dear, "<b>dear</b>", "cheap"),
    }
    pl.DataFrame(columns).write_csv(tmp_path / "t.csv")
    choose(room, "Open a table or model…", tmp_path / "t.csv")
    expect(room.locator("#columns")).to_contain_text(cell)
    room.locator("#target").select_option(target)
    click(room, "Train")
    click(room, "Leave out <b>leak</b>")
    expect(room.get_by_role("checkbox", name="<b>leak</b>")).not_to_be_checked()
    expect(room.locator("#reasons")).to_contain_text(name)
    expect(room.get_by_role("spinbutton", name="__proto__")).to_have_value(str(table["zone"][0]))
    report = room.frame_locator("#report iframe")
    expect(report.locator("h1")).to_contain_text(target)
    assert report.locator("img, b, u").count() == 0

    room.get_by_role("link", name="Playground").click()
    room.locator("#data").select_option("t.csv")
    expect(room.locator("#confusion")).to_contain_text("predicted <b>dear</b>")
    expect(room.locator("#units")).to_contain_text(f"kind={cell}")
    assert room.locator("img, b:not(#epoch), u").count() == 0
