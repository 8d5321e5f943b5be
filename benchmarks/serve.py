"""One-row requests to `densa serve`, beside CatBoost behind FastAPI, 16 at a time.

    python benchmarks/serve.py [--requests 20000]

Needs catboost, fastapi and uvicorn[standard]. Each of densa's answers is held to `predict`'s.
"""

import argparse
import asyncio
import json
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import psutil

CLIENTS = 16


def serve_catboost(folder: Path) -> None:
    """At its quickest: no thread, no frame, no validation and no log."""
    import uvicorn
    from catboost import CatBoostClassifier
    from fastapi import FastAPI, Request
    from fastapi.responses import JSONResponse

    model, app = CatBoostClassifier().load_model(folder / "m.cbm"), FastAPI()
    names = model.feature_names_

    @app.post("/invocations")
    async def invocations(request: Request) -> JSONResponse:
        records = (await request.json())["dataframe_records"]
        rows = [[record[name] for name in names] for record in records]
        return JSONResponse({"predictions": model.predict_proba(rows, thread_count=1).tolist()})

    listener = socket.create_server(("127.0.0.1", 0))
    print(f"http://127.0.0.1:{listener.getsockname()[1]}", flush=True)
    uvicorn.Server(uvicorn.Config(app, log_level="error")).run([listener])


def prepare(folder: Path) -> tuple[list[bytes], list[dict]]:
    """Both models, a request for each row, and what `predict` gives for each."""
    from catboost import CatBoostClassifier

    import densa

    table = densa.read_table("sample:churn").drop_nulls()
    X = table.select(c.name for c in table.drop("churned") if not c.dtype.is_temporal())
    X = X.select(c.name for c in X if c.dtype.is_numeric() or c.n_unique() < 20)
    y, words = table["churned"].cast(str), [c.name for c in X if not c.dtype.is_numeric()]
    densa.save(densa.TabularClassifier(random_state=0).fit(X, y), folder / "m.densa")
    peer = CatBoostClassifier(cat_features=words, verbose=0, allow_writing_files=False)
    peer.fit(X.to_pandas(), y.to_list()).save_model(folder / "m.cbm")
    X.write_json(folder / "rows.json")
    command = [sys.executable, "-m", "densa", "predict", "m.densa", "rows.json", "--json"]
    said = subprocess.run(command, cwd=folder, capture_output=True, check=True).stdout
    bodies = [json.dumps({"dataframe_records": [row]}).encode() for row in X.to_dicts()]
    return bodies, json.loads(said)["predictions"]


async def load(port: int, bodies: list[bytes], count: int, expected: list | None) -> list[float]:
    seconds, numbers = [], iter(range(count))

    async def client() -> None:
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        head = b"POST /invocations HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json"
        for number in numbers:
            body, start = bodies[number % len(bodies)], time.perf_counter()
            writer.write(head + b"\r\nContent-Length: %d\r\n\r\n" % len(body) + body)
            headers = (await reader.readuntil(b"\r\n\r\n")).lower()
            length = int(headers.partition(b"content-length:")[2].split()[0])
            answer = json.loads(await reader.readexactly(length))["predictions"]
            seconds.append(time.perf_counter() - start)
            assert expected is None or answer == [expected[number % len(bodies)]]
        writer.close()

    await asyncio.gather(*(client() for _ in range(CLIENTS)))
    return seconds


def measure(name: str, command: list, bodies: list[bytes], count: int, expected: list | None):
    with subprocess.Popen([sys.executable, *command], stdout=subprocess.PIPE, text=True) as server:
        try:
            port, process = (
                urlsplit(server.stdout.readline().strip()).port,
                psutil.Process(server.pid),
            )
            asyncio.run(load(port, bodies, 2000, expected))
            before, cpu, start = process.memory_info().rss, process.cpu_times(), time.perf_counter()
            seconds = asyncio.run(load(port, bodies, count, expected))
            rate = count / (time.perf_counter() - start)
            used = (sum(process.cpu_times()[:2]) - sum(cpu[:2])) / count
            print(
                f"{name}: {rate:,.0f} a second, 99th percentile "
                f"{1000 * np.percentile(seconds, 99):.1f} ms, {1e6 * used:.0f} µs of CPU each, "
                f"memory {before / 1e6:.0f} to {process.memory_info().rss / 1e6:.0f} MB"
            )
        finally:
            server.terminate()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, default=20_000)
    parser.add_argument("--catboost", type=Path, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.catboost:
        return serve_catboost(arguments.catboost)
    with tempfile.TemporaryDirectory() as folder:
        bodies, expected = prepare(Path(folder))
        ours = ["-m", "densa", "serve", Path(folder, "m.densa"), "--port", "0"]
        measure("densa", ours, bodies, arguments.requests, expected)
        measure("CatBoost", [__file__, "--catboost", folder], bodies, arguments.requests, None)


if __name__ == "__main__":
    main()
