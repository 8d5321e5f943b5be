"""What a browser can reach. `test_server.py` has the same rules, request by request."""

import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

expect = pytest.importorskip("playwright.sync_api").expect
pytestmark = pytest.mark.slow


@pytest.fixture
def page(browser):
    with browser.new_context() as context:
        context.set_default_timeout(180_000)
        yield context.new_page()


@pytest.fixture
def other_site(tmp_path):
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


def test_a_link_has_no_token_and_opens_only_after_the_printed_address(app, page):
    link = f"{app.origin}/#playground?data=xor&seed=7"
    assert page.goto(link).status == 403
    assert "open the address that densa app printed" in page.inner_text("body")
    page.goto(f"{app.address}#playground")
    page.locator("#trace table").first.wait_for()
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.get_by_role("button", name="Copy link").click()
    page.get_by_role("button", name="Copied").wait_for()
    copied = page.evaluate("navigator.clipboard.readText()")
    assert "seed=0" in copied and app.token not in copied

    pupil = page.context.new_page()
    pupil.goto(link)
    pupil.locator("#trace table").first.wait_for()
    assert (pupil.input_value("#data"), pupil.input_value("#seed")) == ("xor", "7")


def test_another_page_can_neither_call_nor_frame_the_app(app, page, other_site):
    page.goto(f"{app.address}#playground")
    page.locator("#trace table").first.wait_for()
    page.goto(other_site)
    call = "url => fetch(url, {method: 'POST', credentials: 'include'}).then(() => 'read', String)"
    assert "Failed to fetch" in page.evaluate(call, f"{app.origin}/call/start?token={app.token}")
    assert page.evaluate(call, other_site) == "read"
    page.set_content(f'<form method="post" action="{app.origin}/call/start?token={app.token}">')
    with page.expect_navigation() as answered:
        page.evaluate("document.forms[0].submit()")
    assert answered.value.status == 403

    page.goto(other_site)
    page.set_content(f'<iframe src="{app.address}"></iframe>')
    assert page.frames[1].locator("main").count() == 0


def test_another_name_for_this_computer_is_refused(app, page):
    assert page.goto(app.address.replace("127.0.0.1", "other.localhost")).status == 403
    assert page.goto(app.address.replace("127.0.0.1", "localhost")).status == 200


def test_the_page_says_when_the_app_has_ended_and_no_file_is_left(start_app, open_tab, choose):
    app = start_app()
    page = open_tab(f"{app.address}#predict")
    table = {"name": "t.csv", "mimeType": "text/csv", "buffer": b"a,b\n1,2\n3,5\n"}
    choose(page, "Open a table or model…", table)
    page.locator("#columns").wait_for()
    app.stop()
    page.get_by_role("link", name="Playground").click()
    expect(page.locator("#problem")).to_contain_text("densa app does not answer.")
    assert list(app.folder.iterdir()) == []
