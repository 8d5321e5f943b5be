"""The main path of each room in Firefox, which Playwright cannot drive. Marionette does."""

import json
import os
import shutil
import socket
import subprocess
import threading

import numpy as np
import polars as pl
import pytest

pytestmark = pytest.mark.slow
PATIENCE = 180  # seconds


class Firefox:
    """Marionette's messages are JSON, each after its length and a colon."""

    def __init__(self, connection):
        self.stream = connection.makefile("rwb")
        self.receive()
        self.send("NewSession", timeouts={"implicit": 1000 * PATIENCE})

    def receive(self):
        length = b""
        while (byte := self.stream.read(1)) not in (b":", b""):
            length += byte
        return json.loads(self.stream.read(int(length)))

    def send(self, command, **arguments):
        message = json.dumps([0, 0, f"WebDriver:{command}", arguments]).encode()
        self.stream.write(b"%d:%b" % (len(message), message))
        self.stream.flush()
        _, _, error, result = self.receive()
        assert error is None, error["message"]
        return result.get("value")

    def find(self, xpath):
        """It waits until there is such an element."""
        (reference,) = self.send("FindElement", using="xpath", value=xpath).values()
        return reference

    def click(self, xpath):
        self.send("ElementClick", id=self.find(xpath))

    def type(self, xpath, text):
        self.send("ElementSendKeys", id=self.find(xpath), text=text)

    def text(self, xpath):
        return self.send("GetElementText", id=self.find(xpath))


@pytest.fixture(scope="module")
def firefox(tmp_path_factory):
    program = shutil.which("firefox-esr") or pytest.skip("firefox-esr is not on PATH")
    profile = tmp_path_factory.mktemp("firefox")
    preferences = {"marionette.port": 0, "network.dns.disabled": True}
    lines = [f"user_pref({json.dumps(k)}, {json.dumps(v)});" for k, v in preferences.items()]
    (profile / "user.js").write_text("\n".join(lines))
    command = [program, "--headless", "--marionette", "--no-remote", "--profile", profile]
    environment = os.environ | {"HOME": str(profile)}
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as process:
        (watchdog := threading.Timer(PATIENCE, process.kill)).start()
        try:
            port = next(line for line in process.stdout if "Listening on port" in line).split()[-1]
            watchdog.cancel()
            with socket.create_connection(("127.0.0.1", int(port)), 2 * PATIENCE) as connection:
                yield Firefox(connection)
        finally:
            watchdog.cancel()
            process.terminate()


def test_the_page_opens_from_its_file_and_the_playground_learns(start_app, firefox):
    firefox.send("Navigate", url=start_app(opens_browser=True).process.stdout.readline().strip())
    firefox.click("//a[.='Open the playground']")
    firefox.click("//select[@id='data']/option[.='Circles']")
    for _ in range(3):
        firefox.click("//button[@aria-label='Add a unit in layer 1']")
    firefox.click("//button[.='Play']")
    firefox.find("//canvas[@aria-label='A network of 2, 11, 8, 1 units']")
    firefox.find("//p[@id='scores'][starts-with(., 'training 100')]")
    firefox.click("//button[.='Pause']")
    firefox.click("//button[.='One row']")
    assert "The step on row 1" in firefox.text("//div[@id='stepped']")
    count_colours = """
        const pen = document.getElementById("surface").getContext("2d");
        const {data} = pen.getImageData(0, 0, pen.canvas.width, pen.canvas.height);
        return new Set(new Uint32Array(data.buffer)).size;"""
    assert firefox.send("ExecuteScript", script=count_colours) > 10


def test_a_table_is_filled_and_its_model_answers(app, firefox, tmp_path):
    area = np.random.default_rng(0).integers(40, 200, 80)
    pl.DataFrame(
        {"area": area, "price": [None, None, *(3 * area[2:] + area[2:] % 7).tolist()]}
    ).write_csv(tmp_path / "t.csv")
    firefox.send("Navigate", url=app.address)
    firefox.type("//input[@type='file']", str(tmp_path / "t.csv"))
    firefox.click("//button[.='price (2 missing)']")
    firefox.click("//button[.='Train']")
    link = firefox.send(
        "GetElementAttribute", id=firefox.find("//a[.='Download t-filled.csv']"), name="href"
    )
    assert pl.read_csv(app.request("GET", link).content)["price"].null_count() == 0
    firefox.find("//p[@class='prediction']")
    firefox.send("ElementClear", id=firefox.find("//input[@aria-label='area']"))
    firefox.type("//input[@aria-label='area']", "100")
    shown = firefox.text("//div[@id='answer'][@aria-busy='false']/p[@class='prediction']")
    assert float(shown) == pytest.approx(303, rel=0.1)
    firefox.send("SwitchToFrame", element=firefox.find("//iframe"))
    assert "price" in firefox.text("//h1")
