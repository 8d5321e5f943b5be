import json
import os
import shlex
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

import pytest

PATIENCE = 180  # seconds: the machine may be busy, or the engine not yet compiled
# A browser that only prints the address that it is given.
BROWSER = shlex.join([sys.executable, "-c", "import sys; print(sys.argv[1])", "%s"])


class App:
    """`densa app`, with a working folder and a temporary folder of its own."""

    def __init__(self, folder, *arguments, opens_browser=False):
        self.folder = folder
        command = [sys.executable, "-m", "densa", "app", "--port", "0", *arguments]
        command += [] if opens_browser else ["--no-browser"]
        environment = os.environ | {"TMPDIR": str(folder), "BROWSER": BROWSER}
        self.process = subprocess.Popen(
            command, cwd=folder, env=environment, stdout=subprocess.PIPE, text=True
        )
        self.address = self.process.stdout.readline().strip()
        self.origin, self.token = self.address.split("/?token=")
        self.port = urlsplit(self.origin).port

    def request(self, method, path, body=None, headers=()):
        connection = HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE)
        connection.request(method, path, body, dict(headers))
        response = connection.getresponse()
        response.content = response.read()
        connection.close()
        return response

    def call(self, name, body=None, query="", **arguments):
        path = f"/call/{name}?token={self.token}&{query}"
        response = self.request("POST", path, body or json.dumps(arguments))
        return json.loads(response.content) if response.status == 200 else response.content.decode()

    def stop(self):
        if not self.process.stdout.closed:
            self.process.terminate()
            self.process.communicate(timeout=PATIENCE)


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    running = App(tmp_path_factory.mktemp("app"))
    yield running
    running.stop()


@pytest.fixture
def start_app(tmp_path):
    with ExitStack() as stack:

        def start(*arguments, **more):
            (folder := tmp_path / "app").mkdir()
            running = App(folder, *arguments, **more)
            stack.callback(running.stop)
            return running

        yield start


@pytest.fixture
def open_tab(browser):
    """Tabs of one browser, whose answers come late and out of order.

    No script may fail, and nothing may be asked of another server.
    """
    from playwright.sync_api import expect

    expect.set_options(timeout=1000 * PATIENCE)
    context, problems = browser.new_context(viewport={"width": 1366, "height": 800}), []
    context.set_default_timeout(1000 * PATIENCE)
    context.add_init_script(path=Path(__file__).with_name("unruly_network.js"))

    def open_address(address):
        page, origin = context.new_page(), "://".join(urlsplit(address)[:2])
        page.on("pageerror", lambda error: problems.append(error))
        page.on("dialog", lambda dialog: problems.append(dialog))
        page.on(
            "request",
            lambda sent: sent.url.startswith((origin, "data:")) or problems.append(sent.url),
        )
        page.goto(address)
        return page

    yield open_address
    context.close()
    assert problems == []


@pytest.fixture
def unanswered():
    """No answer reaches the page inside this block. After it they all do, the latest first."""

    @contextmanager
    def hold(page):
        page.evaluate("network.hold()")
        yield
        page.evaluate("network.release()")

    return hold


@pytest.fixture
def drop():
    def drop_file(page, name, content):
        make = """([name, bytes]) => {
          const dropped = new DataTransfer();
          dropped.items.add(new File([new Uint8Array(bytes)], name));
          return dropped;
        }"""
        page.locator("main").wait_for()
        content = content.encode() if isinstance(content, str) else content
        dropped = page.evaluate_handle(make, [name, list(content)])
        page.dispatch_event("body", "drop", {"dataTransfer": dropped})

    return drop_file


@pytest.fixture
def download(tmp_path):
    def click(link):
        with link.page.expect_download() as started:
            link.click()
        started.value.save_as(path := tmp_path / started.value.suggested_filename)
        return path

    return click


@pytest.fixture
def choose():
    def open_file(page, button, path):
        with page.expect_file_chooser() as asked:
            page.get_by_role("button", name=button).click()
        asked.value.set_files(path)

    return open_file
