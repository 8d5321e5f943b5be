"""A real `densa serve` answers as `densa predict --json` does."""

import json
import os
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from urllib.parse import urlsplit

import numpy as np
import polars as pl
import pytest

import densa as library
from densa.model.file import load_model
from densa.serving.protocol import JSON, invoke
from densa.serving.server import MAX_BODY_BYTES

ROW = {"customer_id": "00042", "age": 51.5, "plan": "basic"}


@pytest.fixture(scope="module")
def model_file(tmp_path_factory):
    rng = np.random.default_rng(0)
    X = pl.DataFrame({"age": rng.normal(45, 12, 300), "plan": rng.choice(["basic", "pro"], 300)})
    y = 20 * X["age"] + 300 * (X["plan"] == "pro").cast(int) + rng.normal(0, 60, 300)
    path = tmp_path_factory.mktemp("serve") / "m.densa"
    library.save(library.TabularRegressor(members=2, epochs=20, random_state=0).fit(X, y), path)
    return path


@contextmanager
def serving(model_file, **environment):
    command = [sys.executable, "-m", "densa", "serve", str(model_file), "--port", "0"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=os.environ | environment, **pipes) as process:
        try:
            process.port = urlsplit(process.stdout.readline().strip()).port
            assert ask(process, "GET", "/ping")[0] == 200
            yield process
        finally:
            process.kill()


@pytest.fixture(scope="module")
def server(model_file):
    with serving(model_file) as process:
        yield process


def ask(server, method, path, body=None, headers=()):
    with closing(HTTPConnection("127.0.0.1", server.port, timeout=120)) as connection:
        connection.request(method, path, body, dict(headers))
        answer = connection.getresponse()
        return answer.status, answer.read()


def post(server, body, content_type=JSON, **headers):
    body = json.dumps(body) if isinstance(body, dict) else body
    headers = {"Content-Type": content_type, **headers}
    status, answer = ask(server, "POST", "/invocations", body, headers)
    return status, json.loads(answer)


@pytest.mark.parametrize("rows", [1, 7, 400])
def test_each_form_of_request_gives_the_rows_of_predict(server, model_file, densa, customers, rows):
    frame = customers.head(rows)
    frame.write_csv("new.csv")
    expected = densa("predict", str(model_file), "new.csv", "--json").json["predictions"]
    split = {"index": list(range(rows)), "columns": frame.columns, "data": frame.rows()}
    for body in ({"dataframe_records": frame.to_dicts()}, {"dataframe_split": split}):
        assert post(server, body)[1]["predictions"] == expected
    assert post(server, frame.write_csv(), "text/csv; charset=UTF-8")[1]["predictions"] == expected


def test_params_ask_for_a_range_and_reasons(server, model_file, densa, customers):
    customers.head(3).write_csv("new.csv")
    run = densa(
        "predict", str(model_file), *["new.csv", "--interval", "0.8", "--reasons", "2", "--json"]
    )
    params = {"interval": 0.8, "reasons": 2}
    _, answer = post(server, {"dataframe_records": customers.head(3).to_dicts(), "params": params})
    assert answer["predictions"] == run.json["predictions"]
    assert {"low", "high", "reason_2"} <= answer["predictions"][0].keys()


@pytest.mark.parametrize("target", ["Churn", "spend"])
def test_one_record_is_read_as_a_file_of_it_would_be(densa, customers, target):
    words = ["late again", "very happy with the service", "wants a refund of the last bill"]
    remarks = [f"{words[n % 3]} on visit {n} to the shop" for n in range(400)]
    customers.with_columns(remark=pl.Series(remarks)).write_csv("t.csv")
    quick = "--members 2 --epochs 5 --text remark"
    assert densa(f"train t.csv --target {target} {quick} --out m.densa").status == 0
    model = load_model("m.densa")
    whole = ROW | {"spend": 900, "Churn": "No", "remark": "late"}
    changes = [{}, {"age": None}, {"age": "51.5"}, {"age": 5000}, {"age": True}, {"remark": None}]
    changes += [{"plan": cell} for cell in (" BASIC ", "NA", "", "new", 3, None)]
    changes += [{"customer_id": cell} for cell in (42, 4.5, None, " a ", "NA", "")]
    for change in changes:
        with open("one.json", "w") as file:  # noqa: PTH123
            json.dump([whole | change], file)
        expected = densa("predict m.densa one.json --json").json
        body = json.dumps({"dataframe_records": [whole | change]}).encode()
        answer = json.loads(invoke(model, body, JSON))
        assert answer["predictions"] == expected["predictions"], change
        codes = [[own["code"] for own in each["findings"]] for each in (answer, expected)]
        assert codes[0] == codes[1], change


def test_requests_at_once_each_get_their_own_findings(server):
    def codes(number):
        record = ROW | {"plan": "gold" if number % 2 else "pro"}
        params = {"params": {"reasons": 1}} if number % 3 else {}
        answer = post(server, {"dataframe_records": [record], **params})[1]
        return [own["code"] for own in answer["findings"] if own["level"] == "warning"]

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(codes, range(48))) == [[], ["unseen_category"]] * 24


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("{", "Invalid JSON"),
        (b"\xff\xfe", "Invalid JSON"),
        ("[]", "object"),
        ({"instances": [ROW]}, "dataframe_records"),
        ({"dataframe_records": [1]}, "dataframe_records.0"),
        ({"dataframe_records": [{"age": 3}]}, '"plan"'),
        ({"dataframe_records": [{}]}, "no records"),
        ({"dataframe_split": {"columns": ["age", "plan"], "data": [[3]]}}, "row 1"),
        ({"dataframe_records": [ROW], "params": {"interval": 7}}, "interval"),
        (
            {"dataframe_records": [ROW], "params": {"range": 0.9}},
            '"interval", "reasons", "date_order" and "decimal"',
        ),
    ],
)
def test_bad_input_gets_its_cause(server, body, cause):
    status, answer = post(server, body)
    assert (status, answer["error_code"]) == (400, "BAD_REQUEST")
    assert cause in answer["message"]


def test_other_requests_are_refused(server):
    assert post(server, "a,b", "text/plain")[0] == 415
    assert post(server, {"dataframe_records": [ROW]}, Host="shop.example")[0] == 403
    assert ask(server, "GET", "/invocations")[0] == 405
    assert ask(server, "GET", "/")[0] == 404


def test_a_body_past_the_limit_is_refused_before_it_is_sent(server):
    status, answer = post(server, None, **{"Content-Length": str(MAX_BODY_BYTES + 1)})
    assert status == 413
    assert f"{MAX_BODY_BYTES:,}" in answer["message"]


def test_another_host_needs_a_token(densa, model_file, monkeypatch):
    monkeypatch.delenv("DENSA_TOKEN", raising=False)
    assert "DENSA_TOKEN" in densa("serve", str(model_file), "--host", "0.0.0.0").error


def test_a_token_is_asked_for(model_file):
    with serving(model_file, DENSA_TOKEN="sesame") as server:
        body = {"dataframe_records": [ROW]}
        assert post(server, body)[0] == post(server, body, Authorization="Bearer no")[0] == 401
        assert post(server, body, Authorization="Bearer sesame", Host="shop.example")[0] == 200


@pytest.mark.skipif(sys.platform == "win32", reason="SIGTERM cannot be caught")
def test_sigterm_finishes_the_request_in_hand_and_no_row_is_logged(model_file):
    body = json.dumps({"dataframe_records": [ROW | {"plan": "SECRET"}] * 1000}).encode()
    head = f"POST /invocations HTTP/1.1\r\nHost: localhost\r\nContent-Type: {JSON}\r\n"
    head += f"Content-Length: {len(body)}\r\nExpect: 100-continue\r\n\r\n"
    with (
        serving(model_file) as server,
        socket.create_connection(("127.0.0.1", server.port), timeout=120) as connection,
        connection.makefile("rb") as answer,
    ):
        assert post(server, {"dataframe_records": [{"age": "SECRET"}]})[0] == 400
        for sent in (body[:10], body):  # Clients that have gone are not waited for.
            with socket.create_connection(("127.0.0.1", server.port), timeout=120) as gone:
                gone.sendall(head.encode() + sent)
        connection.sendall(head.encode())
        assert b"100" in answer.readline()
        server.send_signal(signal.SIGTERM)
        connection.sendall(body)
        assert len(json.loads(answer.read().rpartition(b"\r\n\r\n")[2])["predictions"]) == 1000
        said = "".join(server.communicate(timeout=120))
    assert server.returncode == 0
    assert "SECRET" not in said
    assert "error" not in said


def test_a_request_can_say_how_its_dates_are_written(tmp_path):
    days = np.datetime64("2025-01-01") + np.random.default_rng(0).integers(300, size=100)
    X = pl.DataFrame({"opened": days.astype(str)})
    model = library.TabularRegressor(members=1, epochs=5, random_state=0)
    library.save(model.fit(X, days.astype(float)), tmp_path / "m")

    def answer(day, **params):
        body = json.dumps({"dataframe_records": [{"opened": day}], "params": params})
        return json.loads(invoke(load_model(tmp_path / "m"), body.encode(), JSON))["predictions"]

    with pytest.raises(library.DensaError, match=r'date_order.*"params"'):
        answer("03/04/2025")
    assert answer("03/04/2025", date_order="dmy") == answer("2025-04-03") != answer("2025-03-04")
