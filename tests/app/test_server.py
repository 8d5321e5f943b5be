import signal
import socket
import subprocess
import sys
from datetime import date, timedelta
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

import polars as pl
import psutil
import pytest

import densa

TABLE = b"size,label\n" + b"".join(b"%d.5,%d\n" % (n % 7, n % 2) for n in range(30))


def test_it_listens_on_loopback_alone(app):
    server = psutil.Process(app.process.pid)
    sockets = (getattr(server, "net_connections", None) or server.connections)()  # psutil 6, 5
    assert [own.laddr for own in sockets if own.status == "LISTEN"] == [("127.0.0.1", app.port)]


@pytest.mark.parametrize("query", ["", "?token=", "?token=wrong", "?token=%C3%A9"])
def test_every_request_needs_the_token(app, query):
    for method, path in [("GET", "/"), ("GET", "/vendor/htm.LICENSE"), ("POST", "/call/start")]:
        assert app.request(method, path + query).status == 403
        assert app.request(method, f"{path}?token={app.token}").status == 200


def test_the_cookie_opens_the_page_but_no_data(app):
    cookie = app.request("GET", f"/?token={app.token}").getheader("Set-Cookie").partition(";")[0]
    assert app.token not in cookie
    assert app.request("GET", "/", headers={"Cookie": cookie}).status == 200
    assert app.request("POST", "/call/start", headers={"Cookie": cookie}).status == 403


@pytest.mark.parametrize(
    "header", ["Host: example.test:{}", "Origin: http://example.test:{}", "Origin: null"]
)
def test_another_host_or_origin_is_refused_even_with_the_token(app, header):
    path, headers = f"/call/start?token={app.token}", [header.format(app.port).split(": ")]
    assert app.request("POST", path, headers=headers).status == 403
    assert app.request("POST", path, headers={"Origin": app.origin}).status == 200


def test_it_reads_no_file_that_it_was_not_given(app, tmp_path):
    (tmp_path / "private.csv").write_bytes(TABLE)
    assert "no longer holds" in app.call("read", reading={"file": str(tmp_path / "private.csv")})
    assert app.request("GET", f"/../server.py?token={app.token}").status == 403
    for name in ("sample:wdbc", tmp_path / "private.csv", "../*.csv", "-"):
        file = app.call("upload", b"a,b\n1,2\n", f"name={name}")
        assert app.call("read", reading={"file": file["id"]})["rows"] == 1
    assert (tmp_path / "private.csv").read_bytes() == TABLE


def test_a_large_upload_is_refused_before_it_is_sent(app):
    path = f"/call/upload?token={app.token}"
    response = app.request("POST", path, headers={"Content-Length": 200_000_001})
    assert (response.status, b"at most 200 MB" in response.content) == (413, True)


@pytest.mark.parametrize("path", ["/", "/main.js", "/call/upload", "/nothing", "nothing"])
@pytest.mark.parametrize("size", ["Content-Length: 150000000", "Transfer-Encoding: chunked"])
def test_a_post_without_the_token_is_refused_before_its_body_is_sent(app, path, size):
    with socket.create_connection(("127.0.0.1", app.port), timeout=180) as connection:
        request = f"POST {path} HTTP/1.1\r\nHost: 127.0.0.1:{app.port}\r\n{size}\r\n\r\n"
        connection.sendall(request.encode())
        assert connection.recv(100).startswith(b"HTTP/1.1 403")


@pytest.mark.skipif(sys.platform != "linux", reason="the browser is chosen by a variable")
def test_the_browser_is_given_a_private_file_and_not_the_token(start_app):
    app = start_app(opens_browser=True)
    given = app.process.stdout.readline().strip()
    page = Path(url2pathname(urlsplit(given).path))
    assert given.startswith("file:") and app.token not in given
    assert f"url={app.address}" in page.read_text()
    assert (page.stat().st_mode | page.parent.stat().st_mode) & 0o077 == 0
    app.stop()
    assert list(app.folder.iterdir()) == []


@pytest.mark.parametrize("flag", ["test", "out", "report", "cluster", "like"])
def test_the_page_cannot_give_a_command_a_path(app, flag):
    reading = {"file": app.call("upload", TABLE, "name=t.csv")["id"], flag: "private.csv"}
    assert "cannot use" in app.call("begin", key="a", task="train", reading=reading)


def test_no_choices_of_the_page_contradict_each_other(app):
    file = app.call("upload", b"a,b,c,d\n" + b"1,2,x y,4\n3,5,y z,7\n" * 5, "name=t.csv")["id"]
    reading = {"file": file, "target": "a", "drop": ["a", "c"], "keep": ["c"], "text": ["a", "c"]}
    assert app.call("read", reading=reading)["command"] == "densa inspect t.csv --target a --drop c"


def test_a_long_name_is_whole_in_the_command(app):
    name = "sales of the northern region " * 5 + "2024.csv"
    file = app.call("upload", TABLE, f"name={name.replace(' ', '+')}")
    assert name in app.call("read", reading={"file": file["id"]})["command"]


def test_a_bad_file_gets_the_message_of_the_reader(app):
    file = app.call("upload", b"a,b\n", "name=bare.csv")
    assert app.call("read", reading={"file": file["id"]}) == "bare.csv has a header but no rows."


@pytest.mark.skipif(sys.platform == "win32", reason="it has no such signals")
@pytest.mark.parametrize(("stop", "status"), [("SIGTERM", 143), ("SIGKILL", -9)])
def test_it_leaves_no_files_however_it_ends(start_app, stop, status):
    app = start_app()
    file = app.call("upload", TABLE, "name=t.csv")
    assert app.call("read", reading={"file": file["id"]})["rows"] == 30
    app.process.send_signal(getattr(signal, stop))
    assert app.process.wait(180) == status
    assert list(app.folder.iterdir()) == []


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="it has no such signals")
@pytest.mark.parametrize("stop", ["SIGINT", "SIGKILL"])
def test_ending_it_during_a_fit_leaves_no_file_or_process(start_app, stop):
    app = start_app()
    rows = b"".join(b"%d,%d,%d\n" % (n % 97, n % 89, n % 2) for n in range(50_000))
    file = app.call("upload", b"a,b,c\n" + rows, "name=t.csv")
    app.call("begin", key="a", task="train", reading={"file": file["id"], "target": "c"})
    while not (status := app.call("job", key="a"))["done"]:
        pass
    assert status["running"] and list(app.folder.iterdir())
    app.process.send_signal(getattr(signal, stop))
    app.process.communicate(timeout=180)  # Its output ends with the last process that has it.
    assert list(app.folder.iterdir()) == []


def test_a_taken_port_or_a_missing_file_is_one_line():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = str(taken.getsockname()[1])
        for arguments, words in [([], f"port {port} is taken"), (["no.csv"], "no file no.csv")]:
            command = [sys.executable, "-m", "densa", "app", "--port", port, *arguments]
            done = subprocess.run(command, capture_output=True, text=True, timeout=180)
            assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
            assert words in done.stderr


def test_the_horizon_that_is_offered_covers_the_tables_own_future_rows(app):
    days = [date(2024, 1, 1) + timedelta(weeks=n) for n in range(66)]
    rows = [f"{day},{n % 3},{100.5 + n if n < 60 else ''}\n" for n, day in enumerate(days)]
    file = app.call("upload", "".join(["week,deal,units\n", *rows]).encode(), "name=sales.csv")
    read = app.call("read", reading={"file": file["id"], "target": "units"})
    assert read["structure"]["calendar"]["horizon"] == 6


def test_the_form_starts_a_date_at_the_last_one_learned(app, tmp_path):
    rows = pl.DataFrame({"sold": [date(2024, 1, 1) + timedelta(n) for n in range(31)]})
    model = densa.TabularRegressor(members=1, epochs=2, random_state=0, n_jobs=1)
    densa.save(model.fit(rows, [n % 5 + 0.5 for n in range(31)]), tmp_path / "m.densa")
    file = app.call("upload", (tmp_path / "m.densa").read_bytes(), "name=m.densa")
    assert app.call("model", model=file["id"])["fields"][0]["value"] == "2024-01-31"


def test_a_target_that_cannot_be_learned_is_a_finding_beside_the_columns(app):
    rows = "".join(f"{n % 7},same\n" for n in range(40))
    file = app.call("upload", f"x,y\n{rows}".encode(), "name=same.csv")
    read = app.call("read", reading={"file": file["id"], "target": "y"})
    assert len(read["columns"]) == 2 and "only one class" in read["findings"][-1]["message"]
