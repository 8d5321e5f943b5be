"""The web server of `densa serve`: who may ask, where each request is worked on, and stopping."""

import asyncio
import json
import multiprocessing
import os
import secrets
import signal
import socket
import sys
import threading
from collections.abc import Sequence
from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
from typing import Any

from tornado.httpserver import HTTPServer
from tornado.web import Application, RequestHandler, stream_request_body

from densa.errors import DensaError
from densa.model.model import Model
from densa.serving.protocol import CSV, JSON, invoke

MAX_BODY_BYTES = 64_000_000
# Handing over a smaller body takes longer than answering it.
_SMALL_BYTES = 16_000
_BODY_SECONDS, _WORKERS = 120, 2
_LOOPBACK_NAMES = ("localhost", "127.0.0.1", "[::1]")
_ROUTES = "densa serve answers GET /ping and POST /invocations."
_workers_model: Model


class _Scorer:
    """Large bodies go to other processes, as parsing one holds the GIL."""

    def __init__(self, model: Model) -> None:
        self._model, self.in_hand = model, set[RequestHandler]()
        self.pool = self._new_pool()

    def _new_pool(self) -> ProcessPoolExecutor:
        context = multiprocessing.get_context("spawn")
        return ProcessPoolExecutor(_WORKERS, context, _start_worker, (self._model,))

    async def answer(self, body: bytes, content_type: str) -> bytes:
        arguments = self._model, body, content_type
        if len(body) <= _SMALL_BYTES:
            is_slow = b'"reasons"' in body
            return await asyncio.to_thread(invoke, *arguments) if is_slow else invoke(*arguments)
        pool = self.pool
        try:
            return await asyncio.wrap_future(pool.submit(_invoke_in_worker, body, content_type))
        except BrokenProcessPool:  # Killed, most likely for its memory.
            self.pool = self._new_pool() if self.pool is pool else self.pool
            raise


def _invoke_in_worker(body: bytes, content_type: str) -> bytes:
    return invoke(_workers_model, body, content_type)


def _start_worker(model: Model) -> None:
    """It ends with the server, and not with a signal to their group, to finish its request."""
    global _workers_model
    _workers_model = model
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, signal.SIG_IGN)

    def end_with_server() -> None:
        if server := multiprocessing.parent_process():
            server.join()
            os._exit(1)

    threading.Thread(target=end_with_server, daemon=True).start()


@stream_request_body  # So that a refusal comes before the body is read.
class _Handler(RequestHandler):
    def initialize(self, scorer: _Scorer, token: str | None, names: Sequence[str]) -> None:
        self._scorer, self._token, self._names, self._body = scorer, token, names, bytearray()

    def prepare(self) -> None:
        request = self.request
        self._type = request.headers.get("Content-Type", "").partition(";")[0].strip().lower()
        method = {"/ping": "GET", "/health": "GET", "/invocations": "POST"}.get(request.path)
        length = request.headers.get("Content-Length", "")
        if method != request.method:
            self._refuse(405 if method else 404, _ROUTES)
        elif method == "GET":
            self.finish("\n")
        elif self._token and not self._has_token(self._token):
            self.set_header("WWW-Authenticate", "Bearer")
            self._refuse(401, 'send the header "Authorization: Bearer TOKEN".')
        elif not self._token and request.host_name not in self._names:
            # A web page can point its own name at this computer.
            self._refuse(403, "without a token, densa serve answers only at localhost.")
        elif self._type not in (JSON, CSV):
            self._refuse(415, f"the Content-Type must be {JSON} or {CSV}.")
        elif length.isdecimal() and float(length) > MAX_BODY_BYTES:
            self._refuse(413, f"the limit is {MAX_BODY_BYTES:,} bytes. Send fewer rows at a time.")
        else:
            self._scorer.in_hand.add(self)

    def _has_token(self, token: str) -> bool:
        scheme, _, given = self.request.headers.get("Authorization", "").partition(" ")
        return scheme.lower() == "bearer" and secrets.compare_digest(given.encode(), token.encode())

    def data_received(self, chunk: bytes) -> None:
        self._body += chunk

    async def post(self) -> None:
        body, self._body = bytes(self._body), bytearray()
        try:
            answer = await self._scorer.answer(body, self._type)
            self.set_header("Content-Type", JSON)
            await self.finish(answer)
        except DensaError as error:
            self._refuse(400, str(error))
        finally:
            self._scorer.in_hand.discard(self)

    def on_connection_close(self) -> None:
        super().on_connection_close()
        self._scorer.in_hand.discard(self)

    def _refuse(self, status: int, message: str) -> None:
        code = "INTERNAL_ERROR" if status >= 500 else "BAD_REQUEST"
        self.set_status(status)
        self.set_header("Content-Type", JSON)
        self.finish(json.dumps({"error_code": code, "message": message}))

    def write_error(self, status_code: int, **_: Any) -> None:
        self._refuse(status_code, _ROUTES if status_code < 500 else "densa could not answer.")

    def log_exception(self, typ: type[BaseException] | None, *_: Any, **__: Any) -> None:
        """Its message may quote a row."""
        if self.get_status() != 200 or not self._finished:
            print(f"error: a request failed with {typ and typ.__name__}.", file=sys.stderr)


def serve(model: Model, listeners: Sequence[socket.socket], host: str, token: str | None) -> None:
    """Answer on bound sockets until SIGTERM or Ctrl-C, and then finish the requests in hand."""
    scorer = _Scorer(model)
    arguments = {"scorer": scorer, "token": token, "names": (host, *_LOOPBACK_NAMES)}
    application = Application([(".*", _Handler, arguments)], log_function=lambda handler: None)

    async def run() -> None:
        server = HTTPServer(application, max_body_size=MAX_BODY_BYTES, body_timeout=_BODY_SECONDS)
        server.add_sockets(listeners)
        loop, stopping = asyncio.get_running_loop(), asyncio.Event()
        for stop in (signal.SIGINT, signal.SIGTERM):
            signal.signal(stop, lambda *_: loop.call_soon_threadsafe(stopping.set))
        await stopping.wait()
        server.stop()
        await asyncio.sleep(0.05)  # Requests that have arrived, but were not yet read.
        while scorer.in_hand:
            await asyncio.sleep(0.05)
        await server.close_all_connections()

    try:
        asyncio.run(run())
    finally:
        scorer.pool.shutdown(cancel_futures=True)
