import json
import re
import shlex
import subprocess
import sys
from contextlib import nullcontext

import pytest

expect = pytest.importorskip("playwright.sync_api").expect


def cells(page, panel, name):
    row = page.locator(f"#{panel} tr").filter(has=page.get_by_text(name, exact=True))
    return row.locator("td")


def ready(page):
    expect(page.locator("[aria-busy=false] #trace:not(.stale) table").first).to_be_visible()
    return page


@pytest.fixture
def page(app, open_tab):
    return ready(open_tab(f"{app.address}#playground"))


def click_on_the_spot(page, control, times):
    """As a hand does: the pointer stays where it is, whatever comes under it."""
    box = control.bounding_box()
    for _ in range(times):
        page.mouse.click(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)


def accuracies(page):
    return [float(figure) for figure in re.findall(r"[\d.]+", page.inner_text("#scores"))]


def play_to(page, epochs):
    """Past `epochs`, a power of ten."""
    page.get_by_role("button", name="Play", exact=True).click()
    expect(page.locator("#epoch")).to_have_text(re.compile(rf"[\d,]{{{len(f'{epochs:,}')},}}"))
    page.get_by_role("button", name="Pause").click()
    ready(page)


def test_the_pass_by_hand_has_the_numbers_worked_out_on_paper(app, open_tab, unanswered):
    page = open_tab(app.address)
    page.get_by_role("link", name="A pass by hand").click()
    expect(cells(page, "units", "output")).to_have_text(["1.2500", "0.7773", "-0.2227"])
    expect(cells(page, "units", "h1.2")).to_have_text(["-1.4500", "0.0000", "0.0000"])
    expect(cells(page, "weights", "x2 → h1.1")).to_have_text(["", "0.1225", "-1.0122"])
    expect(page.locator("#trace")).to_contain_text("loss is 0.2519")

    with unanswered(page):
        page.get_by_label("bias → output").fill("0.6")
        page.get_by_role("button", name="One row").click()
    # The sum is now 2.25, whose loss is log(1 + exp(-2.25)).
    expect(page.locator("#stepped")).to_contain_text("row 1 lowered its loss from 0.1002 to 0.0")
    expect(page).to_have_url(re.compile(r"weights=1.2,.*,-1.3,0.6$"))
    expect(page.get_by_label("x2 → h1.1")).to_have_value("-1.0052")
    expect(page.get_by_label("Follow row")).to_have_value("2")


@pytest.mark.slow
@pytest.mark.parametrize("is_held", [True, False])
def test_every_click_counts_however_the_answers_come(page, unanswered, is_held):
    with unanswered(page) if is_held else nullcontext():
        click_on_the_spot(page, page.get_by_label("Add a unit in layer 1"), 5)
        page.get_by_label("Activation").select_option("relu")
        click_on_the_spot(page, page.get_by_text("Add layer"), 3)
        click_on_the_spot(page, page.get_by_text("Remove layer"), 1)
        click_on_the_spot(page, page.get_by_label("Remove a unit in layer 4"), 2)
        click_on_the_spot(page, page.get_by_text("One epoch"), 4)
    expect(ready(page).get_by_role("img", name="A network of 2, 13, 8, 8, 6, 1")).to_be_visible()
    assert (page.inner_text("#epoch"), page.input_value("#activation")) == ("4", "relu")


@pytest.mark.slow
def test_an_answer_between_press_and_release_does_not_swallow_the_click(page, unanswered):
    with unanswered(page):
        page.get_by_label("Add a unit in layer 2").click()
        page.mouse.down()
    expect(page.get_by_role("img", name="A network of 2, 8, 9, 1")).to_be_visible()
    page.mouse.up()
    expect(page.get_by_role("img", name="A network of 2, 8, 10, 1")).to_be_visible()


@pytest.mark.slow
def test_typed_weights_and_a_typed_seed_reach_the_link(page, open_tab, unanswered):
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    names = ["x1 → h1.1", "x2 → h1.1", "bias → h1.1"]
    with unanswered(page):
        page.get_by_label(names[0]).select_text()
        page.keyboard.type("-1.25")
        page.keyboard.press("Tab")
        expect(page.get_by_label(names[0])).to_have_value("-1.25")
    ready(page).keyboard.type("2")  # The answers have come while this box had the focus.
    page.keyboard.press("Tab")
    page.keyboard.type("0.5")
    with unanswered(page):
        page.get_by_label("Seed").select_text()
        page.keyboard.type("731")
        page.get_by_role("button", name="Copy link").click()
        page.get_by_role("button", name="Copied").wait_for()
    other = ready(open_tab(page.evaluate("navigator.clipboard.readText()")))
    for own in (ready(page), other):
        values = [own.get_by_label(name).input_value() for name in [*names, "Seed"]]
        assert values == ["-1.25", "2", "0.5", "731"]
    assert other.inner_text("#trace") == page.inner_text("#trace")


@pytest.mark.slow
def test_a_link_to_your_own_table_waits_for_it_with_every_setting(page, open_tab, drop):
    lines = [f"{n % 17};{n % 13};{n % 7};{'да' if n % 17 > 8 else 'нет'}" for n in range(90)]
    table = "\n".join(["a;b;c;итог", *lines])
    drop(page, "mine.csv", table)
    page.locator("#playground-target").select_option("c")
    page.get_by_label("Activation").select_option("silu")
    page.get_by_label("Add a unit in layer 1").click()
    other = open_tab(page.url)
    expect(other.locator("#network-card")).to_contain_text("These settings are for mine.csv")
    drop(other, "mine.csv", table)
    assert ready(other).url == page.url
    assert other.inner_text("#trace") == ready(page).inner_text("#trace")
    assert other.input_value("#playground-target") == "c"


@pytest.mark.slow
def test_the_xor_story_leads_to_a_hidden_layer_and_a_story_ends_with_its_settings(page):
    page.get_by_label("Story").select_option("A perceptron fails on XOR")
    page.get_by_role("button", name="Next: A hidden layer solves XOR").click()
    page.get_by_label("Slowly").uncheck()
    page.get_by_role("button", name="Play", exact=True).click()
    expect(page.locator("#epoch")).to_have_text("100")
    assert min(accuracies(ready(page))) > 95
    expect(page.locator("#story")).to_contain_text("four corners")
    page.locator("#data").select_option("Spiral")
    expect(page.locator("#story")).to_be_hidden()


@pytest.mark.slow
def test_a_network_stuck_at_chance_says_so_and_offers_a_cure(app, open_tab):
    page = open_tab(f"{app.address}#playground?data=circles&activation=relu&rate=10")
    page.get_by_role("button", name="Play", exact=True).click()
    page.get_by_role("button", name="Start again at rate 0.01").click()
    expect(page.locator("#scores")).to_contain_text(re.compile(r"training (9[5-9]|100)"))
    expect(page.locator("#stuck")).to_be_hidden()


@pytest.mark.slow
def test_a_clicked_point_is_traced_as_the_command_traces_it(app, open_tab, download, tmp_path):
    page = ready(open_tab(f"{app.address}#playground?data=churn&hidden=3,2"))
    page.get_by_role("button", name="One epoch").click()
    page.locator("#points").click(position={"x": 80, "y": 200})
    expect(page.get_by_label("Follow row")).not_to_have_value("1")
    download(ready(page).get_by_text("Download model"))
    words = shlex.split(page.locator("#trace pre").text_content())
    command = [sys.executable, "-m", *words, "--json"]
    trace = json.loads(subprocess.check_output(command, cwd=tmp_path, timeout=180))

    def numbers(panel, name):
        return [float(text) for text in cells(page, panel, name).all_inner_texts() if text]

    first, second, _ = trace["layers"]
    expected = [second["sums"][1], second["outputs"][1], second["gradients"]["bias"][1]]
    assert numbers("units", "h2.2") == pytest.approx(expected, abs=6e-5)
    page.get_by_role("button", name="h1.3").click()
    expected = [first[key]["weights"][2][2] for key in ("gradients", "stepped")]
    assert numbers("weights", "basket_value → h1.3") == pytest.approx(expected, abs=6e-5)


@pytest.mark.slow
def test_a_reload_keeps_the_run_and_a_link_starts_another(app, open_tab):
    page = ready(open_tab(f"{app.address}#playground?data=circles&hidden=2&rate=0.01&seed=3"))
    page.get_by_label("Add a unit in layer 1").press("Enter")
    page.get_by_text("Add layer").click()
    expect(page.get_by_role("img", name="A network of 2, 3, 3, 1 units")).to_be_visible()
    first_scores = accuracies(page)
    play_to(page, 100)
    epoch, scores = page.inner_text("#epoch"), accuracies(page)
    assert min(scores) > 90 > max(first_scores)

    assert "token" not in page.url
    other = ready(open_tab(page.url))
    assert (other.inner_text("#epoch"), accuracies(other)) == ("0", first_scores)
    other.get_by_label("Activation").select_option("relu")
    other.get_by_role("button", name="One epoch").click()
    expect(other.locator("#epoch")).to_have_text("1")
    page.reload()
    assert (ready(page).inner_text("#epoch"), accuracies(page)) == (epoch, scores)

    page.get_by_label("Units in layer 1").fill("500")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text(re.compile("cannot be “500”.*128"))
    page.keyboard.press("Tab")
    expect(page.get_by_label("Units in layer 1")).to_have_value("3")
    assert page.inner_text("#epoch") == epoch
    page.get_by_role("button", name="Reset").click()
    expect(page.locator("#epoch")).to_have_text("0")
    assert accuracies(page) == first_scores


@pytest.mark.slow
def test_the_stories_come_true(page):
    def tell(title, words):
        page.get_by_label("Story").select_option(title)
        expect(page.locator("#story")).to_contain_text(words)
        expect(page.locator("#epoch")).to_have_text("0")
        page.get_by_label("Slowly").uncheck()

    def play_to_the_end(epochs):
        page.get_by_role("button", name="Play", exact=True).click()
        expect(page.locator("#epoch")).to_have_text(epochs)
        return accuracies(ready(page))

    tell("A perceptron fails on XOR", "one straight line")
    play_to(page, 10)
    assert max(accuracies(page)) < 80
    tell("Too few units", "two lines")
    play_to(page, 100)
    assert max(accuracies(page)) < 92
    tell("Too many units", "memorises")
    training, test = play_to_the_end("1,000")
    assert training > test + 5
    tell("Unscaled inputs", "thousands")
    assert max(play_to_the_end("200")) < 70
    tell("The wdbc study", "malignant")
    assert min(play_to_the_end("12")) > 90
    expect(page.locator("#confusion")).to_contain_text(re.compile("predicted B.*actually M"))
    tell("The churn study", "customers")
    expect(page.locator("#parameters")).to_contain_text("417")
    tell("A rate too high", "overshoots")
    page.get_by_role("button", name="Play", exact=True).click()
    expect(page.locator("#stopped")).to_contain_text("diverged")
    assert not re.search("NaN|null|undefined|Infinity", ready(page).inner_text("body"))


@pytest.mark.slow
def test_a_bad_link_says_so_and_leaves_a_playground(app, open_tab):
    page = ready(open_tab(f"{app.address}#playground?rate=-1&hidden=x&data=moons"))
    expect(page.get_by_role("alert")).to_contain_text("The rate must be a number above 0")
    assert (page.input_value("#rate"), page.input_value("#data")) == ("0.003", "moons")


@pytest.mark.slow
def test_the_rate_changes_while_it_plays_and_all_by_keyboard(app, open_tab):
    page = ready(open_tab(f"{app.address}#playground?data=circles&optimizer=sgd&rate=0.0001"))

    def tab_to(name, key="Tab"):
        for _ in range(30):
            page.keyboard.press(key)
            if page.evaluate("document.activeElement.id") == name:
                return
        pytest.fail(f"Tab never reaches {name}")

    tab_to("play")
    page.keyboard.press("Enter")
    expect(page.locator("#epoch")).to_have_text(re.compile(r"\d\d"))
    assert max(accuracies(page)) < 80
    before = int(page.inner_text("#epoch").replace(",", ""))
    tab_to("rate", "Shift+Tab")
    for rate in ("0.0003", "0.001", "0.003", "0.01", "0.03", "0.1"):
        page.keyboard.press("ArrowDown")
        assert f"rate={rate}&" in page.url
    assert int(page.inner_text("#epoch").replace(",", "")) >= before
    expect(page.locator("#scores")).to_contain_text(re.compile(r"training (9[5-9]|100)"))
    expect(page.locator("#play")).to_have_text("Pause")


@pytest.mark.slow
def test_your_own_table_is_drawn_over_any_pair(page, choose, tmp_path):
    lines = [f"{n % 17},{'abc'[n % 3]},{n % 5},{(n % 17 - 8) ** 2}" for n in range(100)]
    (tmp_path / "mine.csv").write_text("\n".join(["depth,site,visits,yield", *lines]))
    choose(page, "Open your own…", tmp_path / "mine.csv")
    expect(page.get_by_role("img", name="The prediction over depth and visits")).to_be_visible()
    page.get_by_label("Column up").select_option("yield")
    expect(page.locator("#surface.curve")).to_be_visible()
    first = page.locator("#confusion td").last.inner_text()
    play_to(page, 100)
    assert float(page.locator("#confusion td").last.inner_text()) < float(first) / 2
    page.get_by_text("3 columns in use").click()
    page.get_by_role("checkbox", name="visits").uncheck()
    expect(page.get_by_text("2 columns in use")).to_be_visible()
    page.locator("#playground-target").select_option("site")
    expect(page.locator("#confusion")).to_contain_text("actually c")


@pytest.mark.slow
def test_both_rooms_fit_a_phone_and_name_every_control(app, open_tab):
    page = ready(open_tab(f"{app.address}#playground?story=wdbc"))
    for room in ("Playground", "Predict"):
        page.get_by_role("link", name=room, exact=True).click()
        if room == "Predict":
            page.get_by_role("button", name="sample: churn").click()
            page.locator("#columns").wait_for()
        nameless = r"(?m)^\s*- (button|combobox|checkbox|spinbutton|textbox|link)\b(?! \")"
        assert not re.search(nameless, page.locator("body").aria_snapshot())
        for width in (390, 768, 1280):
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


@pytest.mark.slow
def test_a_leak_is_left_out_with_a_click_and_hidden_rows_are_counted(page, choose):
    lines = [f"{'' if n < 7 else n * 7 % 23},{n % 13},{n % 29 * 2},{n % 29}" for n in range(200)]
    text = "\n".join(["age,size,double,amount", *lines])
    table = {"name": "t.csv", "mimeType": "text/csv", "buffer": text.encode()}
    choose(page, "Open your own…", table)
    ready(page).locator("#playground-target").wait_for()
    page.get_by_text("Add layer").click()  # The warning is about the table, so it stays.
    ready(page).get_by_role("button", name="Leave out double").click()
    expect(page.get_by_text("2 columns in use")).to_be_visible()
    expect(page.locator("#legend")).to_contain_text("missing or rare value: 7.")


@pytest.mark.slow
def test_a_table_or_target_that_is_refused_leaves_the_run(page, choose, tmp_path):
    lines = [f"{n % 17},{n % 13},{n % 17 > n % 13},town {n % 15}" for n in range(200)]
    (tmp_path / "good.csv").write_text("\n".join(["a,b,wins,town", *lines]))
    (tmp_path / "tiny.csv").write_text("c,d\n1,x\n2,y\n3,x\n")
    choose(page, "Open your own…", tmp_path / "good.csv")
    expect(page.locator("#playground-target")).to_have_value("wins")

    def goes_on_to(epoch):
        page.get_by_role("button", name="One epoch").click()
        expect(page.locator("#epoch")).to_have_text(epoch)
        expect(page.locator("#data option:checked")).to_have_text("good.csv")
        expect(page.locator("#playground-target")).to_have_value("wins")

    goes_on_to("1")
    page.locator("#playground-target").select_option("town")
    expect(page.get_by_role("alert")).to_contain_text("15 classes")
    goes_on_to("2")
    choose(page, "Open your own…", tmp_path / "tiny.csv")
    expect(page.get_by_role("alert")).to_contain_text("too few rows in tiny.csv")
    goes_on_to("3")
    page.reload()
    ready(page)
    goes_on_to("4")
