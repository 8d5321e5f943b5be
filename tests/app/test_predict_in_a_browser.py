import io
import json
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
pytestmark = pytest.mark.filterwarnings("ignore::densa.DensaWarning")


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


def sent(page, name):
    return [json.loads(body) for own, body in page.evaluate("network.sent") if own == name]


def names_no_flag(page):
    return not re.search(r"(?<![\w-])--[a-z]", page.inner_text("main"))


def with_blanks(table, count):
    return table.with_columns(pl.when(pl.int_range(pl.len()) >= count).then("price"))


def workbook(**sheets):
    book, saved = openpyxl.Workbook(), io.BytesIO()
    book.remove(book.active)
    for name, table in sheets.items():
        sheet = book.create_sheet(name)
        for row in [table.columns, *table.rows()]:
            sheet.append(row)
    book.save(saved)
    return saved.getvalue()


def run_code(page, result, folder):
    """The output of the command that a result shows, and the Python beside it."""
    command, python = page.locator(f"#{result}-code pre").all_text_contents()
    command = command.replace("densa ", f"{shlex.quote(sys.executable)} -m densa ", 1)
    return subprocess.check_output(command, shell=True, cwd=folder, timeout=300), python


def test_a_table_dropped_on_the_first_screen_comes_back_filled(
    app, open_tab, drop, download, unanswered
):
    page, table = open_tab(app.address), houses(60)
    drop(page, "prices.csv", with_blanks(table, 3).write_csv())
    page.get_by_role("button", name="price (3 missing)").wait_for()
    with unanswered(page):
        click(page, "price (3 missing)")
        page.get_by_role("checkbox", name="agent").uncheck()
        page.get_by_role("button", name="Fill in the 3 missing").dblclick()
    link = page.get_by_role("link", name="Download prices-filled.csv")
    expect(link).to_be_in_viewport()
    filled = pl.read_csv(download(link))
    assert filled[3:, :4].equals(table[3:])
    assert_allclose(filled["price"][:3], table["price"][:3], rtol=0.3)
    assert [order["reading"]["drop"] for order in sent(page, "begin")] == [["agent"]]
    expect(page.locator("#fill-result .summary")).to_contain_text("Filled 3 cells")

    page.get_by_label("Column to predict").select_option("area")
    expect(page.locator("#fill-result")).to_contain_text(
        "Out of date. This was made from prices.csv, for “price”"
    )
    expect(link).to_be_hidden()
    page.get_by_label("Column to predict").select_option("price")
    expect(link).to_be_visible()
    drop(page, "prices.csv", with_blanks(table, 4).write_csv())
    expect(page.get_by_role("button", name="Fill in the 4 missing")).to_be_enabled()
    expect(page.locator("#fill-result")).to_be_hidden()


@pytest.mark.slow
def test_a_leak_has_a_button_and_its_warning_outlasts_a_failed_fit(room, drop):
    table = houses(80)
    drop(room, "t.csv", table.with_columns(tax=table["price"] / 100).write_csv())
    room.get_by_label("Column to predict").select_option("price")
    room.evaluate("network.losing.push('begin', 'job', 'job')")
    click(room, "Train")
    leak = room.locator("#train-result .warning", has_text='"tax"').first
    expect(leak).to_be_visible()
    assert len({order["key"] for order in sent(room, "begin")}) == 1 and names_no_flag(room)

    room.get_by_text("More settings").click()
    room.locator("#table-weight").select_option("agent")
    click(room, "Train again")
    expect(room.locator("#train-result [role=alert]")).to_contain_text("needs a number")
    assert names_no_flag(room)
    room.reload()
    expect(leak).to_be_visible()
    room.locator("#train-result").get_by_role("button", name="Choose the weight").click()
    room.locator(":focus").select_option("None")
    leak.get_by_role("button", name="Leave out tax").click()
    click(room, "Train again")
    expect(room.locator(".out-of-date")).to_be_hidden()
    expect(leak).to_be_hidden()
    assert "--drop tax" in room.locator("#train-code").text_content()


@pytest.mark.slow
def test_a_dropped_file_is_read_as_the_training_table_was(room, drop, download):
    table = houses(80).with_columns(pl.col("agent").replace({"Ann": "Анна", "Bo": "Борис"}))
    drop(room, "old.csv", table.write_csv().encode("cp1251"))
    room.get_by_text("How the file is read").click()
    room.get_by_label("Encoding").select_option("cp1251")
    room.get_by_label("Column to predict").select_option("price")
    click(room, "Train")
    room.get_by_text("Download model").wait_for()
    for encoding in ("cp1251", "utf-8"):
        drop(room, f"{encoding}.csv", table[:9].drop("price").write_csv().encode(encoding))
        predicted = pl.read_csv(download(room.get_by_text(f"Download {encoding}-predictions.csv")))
        assert predicted["agent"].equals(table["agent"][:9])

    sheets = {
        "Staff": pl.DataFrame({"name": ["a", "b"]}),
        "May": table[:4, :3],
        "June": table[:7, :3],
    }
    drop(room, "new.xlsx", workbook(**sheets))
    link = room.get_by_text("Download new-predictions.xlsx")
    assert openpyxl.load_workbook(download(link)).active.max_row == 1 + 4
    room.locator("#use").get_by_label("Sheet").select_option("June")
    assert openpyxl.load_workbook(download(link)).active.max_row == 1 + 7

    drop(room, "other.csv", "a,b\n1,2\n3,5\n")
    expect(room.locator("#table h2")).to_have_text("other.csv: 2 rows, 2 columns")
    expect(room.locator("#train-result")).to_contain_text("Out of date. This was made from old.csv")
    expect(link).to_be_hidden()


@pytest.mark.slow
def test_a_dated_table_shows_its_structure_and_gets_a_forecast(room, drop, download, tmp_path):
    random, days = np.random.default_rng(0), np.arange(120)
    parts = [
        {"day": np.datetime64("2024-01-01") + days, "shop": [shop] * len(days)}
        | {"sold": (level + days + 40 * (days % 7 == 5) + random.normal(0, 2, len(days))).round()}
        for shop, level in [("north", 100), ("south", 400)]
    ]
    pl.concat(map(pl.DataFrame, parts)).write_csv(tmp_path / "sales.csv")
    drop(room, "sales.csv", (tmp_path / "sales.csv").read_bytes())
    room.get_by_label("Column to predict").select_option("sold")
    expect(room.locator("#table-time option:checked")).to_have_text("Found: day")
    expect(room.locator("#series summary")).to_have_text("A series for each shop")
    room.get_by_label("Steps ahead").fill("5")
    click(room, "Forecast")
    forecast = pl.read_csv(download(room.get_by_text("Download sales-forecast.csv")))
    south = forecast.filter(shop="south")
    assert (forecast.height, south["day"][0]) == (10, "2024-04-30")
    assert_allclose(south["prediction"], 520 + np.arange(5), rtol=0.1)
    expect(room.frame_locator("#forecast-result iframe").locator("svg").first).to_be_visible()
    assert names_no_flag(room)
    run_code(room, "forecast", tmp_path)
    assert pl.read_csv(tmp_path / "sales-forecast.csv").equals(forecast)

    room.get_by_label("Neither").check()
    click(room, "Train")
    assert "--split random" in room.locator("#train-code").text_content()


@pytest.mark.slow
def test_a_dropped_file_with_the_target_is_checked_for_decay(room, drop, tmp_path):
    houses(200).write_csv(tmp_path / "old.csv")
    train = ["train", "old.csv", "--target", "price", "--out", "m.densa"]
    subprocess.run([sys.executable, "-m", "densa", *train], cwd=tmp_path, check=True, timeout=300)
    drop(room, "m.densa", (tmp_path / "m.densa").read_bytes())
    drop(room, "later.csv", houses(200, seed=1).with_columns(pl.col("price") * 1.5).write_csv())
    expect(room.locator("#evaluate-result .warning", has_text="too low").first).to_be_visible()
    assert [order["task"] for order in sent(room, "begin")] == ["evaluate"] and names_no_flag(room)
    click(room, "Predict its rows too")
    expect(room.get_by_text("Download later-predictions.csv")).to_be_visible()


@pytest.mark.slow
def test_the_form_names_its_row_and_keeps_what_is_typed(room, drop, download, unanswered):
    random = np.random.default_rng(0)
    seconds, ages = random.integers(2400, 3500, 90), random.integers(20, 70, 90)
    seconds[4] = 3041
    table = {"runner": [f"R-{n:04}" for n in range(1, 91)], "age": ages}
    table |= {"half": [f"{s // 60}:{s % 60:02}" for s in seconds], "score": seconds / 10 + 3 * ages}
    drop(room, "race.csv", pl.DataFrame(table).write_csv())
    room.get_by_label("Column to predict").select_option("score")
    click(room, "Train")
    model = densa.load(download(room.get_by_text("Download model")))
    room.locator(".prediction").wait_for()
    with unanswered(room):
        room.get_by_label("Start from row").fill("5")
        room.get_by_role("spinbutton", name="age").select_text()
        room.keyboard.type("4")
    room.keyboard.type("1.5")
    expect(room.locator("#row-name")).to_contain_text(
        "Row 5 (line 6 of the file): runner is R-0005"
    )
    expect(room.get_by_role("textbox", name="half")).to_have_value("50:41")
    expect(room.get_by_role("spinbutton", name="age")).to_have_value("41.5")
    shown = figures(room.locator("#answer[aria-busy=false] .prediction"))
    assert_allclose(shown, model.predict([{"age": 41.5, "half": 3041}]), atol=0.051)


@pytest.mark.slow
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
    room.get_by_label("Kind of zone").select_option("as a category")
    room.get_by_role("checkbox", name="agent").uncheck()
    room.get_by_label("Column to predict").select_option("price")
    click(room, "Train")
    room.reload()
    expect(room.get_by_text("Download houses-filled.xlsx")).to_be_in_viewport()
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
    room.locator("#row-code summary").click()
    download(room.get_by_text("Download row.csv"))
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

    filled = openpyxl.load_workbook(download(room.get_by_text("Download houses-filled.xlsx")))
    assert filled.sheetnames == book.sheetnames
    prices = [cell.value for cell in filled["Sales"]["D"][1:]]
    assert prices[7:] == table["price"][7:].to_list()
    assert_allclose(prices[5:7], table["price"][5:7], atol=25_000)
    run_code(room, "fill", tmp_path)
    again = openpyxl.load_workbook("houses-filled.xlsx")
    assert list(again["Sales"].values) == list(filled["Sales"].values)


@pytest.mark.slow
def test_a_column_is_read_as_text_and_its_words_move_the_prediction(room, choose, tmp_path):
    random = np.random.default_rng(0)
    is_good, things = random.random(300) < 0.5, random.choice(["soup", "tea", "cake"], 300)
    notes = np.char.add(np.where(is_good, "lovely ", "awful "), things)
    stars = (2 + 2 * is_good + random.normal(0, 0.5, 300)).round(2)
    pl.DataFrame({"note": notes, "stars": stars}).write_csv(tmp_path / "notes.csv")
    choose(room, "Open a table or model…", tmp_path / "notes.csv")
    room.get_by_label("Kind of note").select_option("as text")
    room.get_by_label("Column to predict").select_option("stars")
    click(room, "Train")
    for note, expected in [("lovely bread", r"^(3\.[3-9]|4)"), ("awful bread", r"^(1|2\.[0-6])")]:
        room.locator("#one").get_by_role("textbox", name="note").fill(note)
        expect(room.locator(".prediction")).to_have_text(re.compile(expected))


@pytest.mark.slow
def test_a_dropped_file_asks_its_question_and_a_bad_one_loses_nothing(room, drop, choose, tmp_path):
    lines = [f"{n % 11 + 1:02}/{n % 7 + 1:02}/2024,{n % 9}" for n in range(40)]
    drop(room, "days.csv", "\n".join(["day,sold", *lines]))
    room.get_by_role("button", name="Month first").wait_for()
    assert names_no_flag(room)
    click(room, "Day first")
    expect(room.locator("#columns")).to_contain_text("2024-01-01 to 2024-07-10")
    assert "--date-order dmy" in room.locator("#table-code").text_content()

    (tmp_path / "bare.csv").write_text("a,b\n")
    choose(room, "Open a table or model…", tmp_path / "bare.csv")
    expect(room.locator("#table")).to_contain_text("bare.csv has a header but no rows.")
    click(room, "Back to days.csv")
    with (tmp_path / "huge.csv").open("wb") as huge:
        huge.truncate(200_000_001)
    choose(room, "Open a table or model…", tmp_path / "huge.csv")
    expect(room.locator("#problem")).to_contain_text("at most 200 MB")
    room.reload()
    expect(room.locator("#columns")).to_contain_text("2024-01-01 to 2024-07-10")


@pytest.mark.slow
def test_stop_keeps_the_best_model_and_another_tab_is_undisturbed(
    app, room, open_tab, choose, download, unanswered, tmp_path
):
    X = pl.DataFrame(np.random.default_rng(0).normal(size=(100_000, 4)), list("abcd"))
    X.with_columns(sign=X["a"] * X["b"] > 0).write_parquet(tmp_path / "long.parquet")
    other = open_tab(f"{app.address}#predict")
    click(other, "sample: wdbc")
    choose(room, "Open a table or model…", tmp_path / "long.parquet")
    room.get_by_label("Column to predict").select_option("sign")
    click(room, "Train")
    expect(room.locator("#train-left")).to_have_text(re.compile(r"[1-9]\d?%, about \d+ \w+ left"))
    with unanswered(room):
        click(room, "Stop, and keep the best so far")
        expect(room.get_by_role("button", name="Stopping…")).to_be_disabled()
    expect(room.locator("#train-result")).to_contain_text("You stopped this early")
    model = densa.load(download(room.get_by_role("link", name="Download model")))
    assert model.score(X[:500], (X["a"] * X["b"] > 0)[:500]) > 0.9

    other.reload()
    expect(other.locator("#table h2")).to_contain_text("wdbc: 569 rows")
    expect(other.locator("#report")).to_be_hidden()


@pytest.mark.slow
def test_it_says_whether_a_simpler_model_would_do(room, choose, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    houses(40).write_csv("few.csv")
    choose(room, "Open a table or model…", "few.csv")
    room.get_by_label("Column to predict").select_option("price")
    click(room, "Would a simpler model do?")
    verdict = room.frame_locator("#compare-result iframe").locator(".conclusion").inner_text()
    printed, _ = run_code(room, "compare", tmp_path)
    assert verdict in printed.decode()


@pytest.mark.slow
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


@pytest.mark.slow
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
    room.get_by_label("Column to predict").select_option(target)
    click(room, "Train")
    room.locator("#train-result").get_by_role("button", name="Leave out <b>leak</b>").click()
    room.get_by_text("Columns", exact=True).click()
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
