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
from collections.abc import Callable, Sequence
from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
from contextlib import suppress
from http import HTTPStatus
from typing import cast

from tornado import httputil
from tornado.http1connection import HTTP1Connection
from tornado.httpserver import HTTPServer
from tornado.iostream import StreamClosedError

from densa.errors import DensaError
from densa.model.model import Model
from densa.serving.protocol import CSV, JSON, invoke

MAX_BODY_BYTES = 64_000_000
# Handing over a smaller body takes longer than answering it.
_SMALL_BYTES = 16_000
_BODY_SECONDS, _WORKERS = 120, 2
_LOOPBACK_NAMES = ("localhost", "127.0.0.1", "[::1]")
_METHODS = {"/ping": "GET", "/health": "GET", "/invocations": "POST"}
_workers_model: Model


class _Service(httputil.HTTPServerConnectionDelegate):
    """Tornado's plain interface, as its request handlers take longer than a prediction."""

    def __init__(self, model: Model, token: str | None, names: Sequence[str]) -> None:
        self.model, self.token, self.names = model, token, names
        self.in_hand: set[_Request] = set()
        self.pool = self._new_pool()

    def start_request(self, _: object, request_conn: httputil.HTTPConnection) -> "_Request":
        return _Request(self, cast(HTTP1Connection, request_conn))

    def _new_pool(self) -> ProcessPoolExecutor:
        context = multiprocessing.get_context("spawn")
        return ProcessPoolExecutor(_WORKERS, context, _start_worker, (self.model,))

    async def answer(self, body: bytes, content_type: str) -> bytes:
        """On a thread or, since parsing a large body holds the GIL, in another process."""
        if len(body) <= _SMALL_BYTES:
            return await asyncio.to_thread(invoke, self.model, body, content_type)
        pool = self.pool
        try:  # Submitting waits while a new worker starts.
            work = await asyncio.to_thread(pool.submit, _invoke_in_worker, body, content_type)
            return await asyncio.wrap_future(work)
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


class _Request(httputil.HTTPMessageDelegate):
    def __init__(self, service: _Service, connection: HTTP1Connection) -> None:
        self._service, self._connection, self._body = service, connection, bytearray()
        self._type, self._is_head, self._is_refused = "", False, False

    def headers_received(
        self,
        start_line: httputil.RequestStartLine | httputil.ResponseStartLine,
        headers: httputil.HTTPHeaders,
    ) -> None:
        """A refusal is sent here, before the body is read."""
        method, path = start_line[0], str(start_line[1]).partition("?")[0]
        self._is_head = method == "HEAD"
        if _METHODS.get(path) != method:
            routes = "densa serve answers GET /ping and POST /invocations."
            refusal: tuple[int, str] | None = 405 if path in _METHODS else 404, routes
        else:
            refusal = self._refusal_of(headers) if method == "POST" else None
        if refusal:
            self._is_refused = True
            self._refuse(*refusal)
        else:
            self._service.in_hand.add(self)
            self._connection.set_close_callback(self.on_connection_close)

    def _refusal_of(self, headers: httputil.HTTPHeaders) -> tuple[int, str] | None:
        self._type = headers.get("Content-Type", "").partition(";")[0].strip().lower()
        if token := self._service.token:
            scheme, _, given = headers.get("Authorization", "").partition(" ")
            is_right = secrets.compare_digest(given.encode(), token.encode())
            if scheme.lower() != "bearer" or not is_right:
                return 401, 'send the header "Authorization: Bearer TOKEN".'
        elif httputil.split_host_and_port(headers.get("Host", ""))[0] not in self._service.names:
            # A web page can point its own name at this computer.
            return 403, "without a token, densa serve answers only at localhost."
        if self._type not in (JSON, CSV):
            return 415, f"the Content-Type must be {JSON} or {CSV}."
        length = headers.get("Content-Length", "")
        if length.isdecimal() and float(length) > MAX_BODY_BYTES:
            return 413, f"the limit is {MAX_BODY_BYTES:,} bytes. Send fewer rows at a time."
        return None

    def data_received(self, chunk: bytes) -> None:
        if self._type:
            self._body += chunk

    def finish(self) -> None:
        body, self._body = bytes(self._body), bytearray()
        if self._is_refused:
            return
        if not self._type:
            self._send(200, b"\n")
        elif len(body) <= _SMALL_BYTES and b'"reasons"' not in body:
            self._answer(lambda: invoke(self._service.model, body, self._type))
        else:
            self._task = asyncio.ensure_future(self._service.answer(body, self._type))
            self._task.add_done_callback(lambda done: self._answer(done.result))

    def on_connection_close(self) -> None:
        self._service.in_hand.discard(self)

    def _answer(self, result: Callable[[], bytes]) -> None:
        try:
            self._send(200, result())
        except DensaError as error:
            self._refuse(400, str(error))
        except Exception as error:  # Its message may quote a row.
            print(f"error: a request failed with {type(error).__name__}.", file=sys.stderr)
            self._refuse(500, "densa could not answer.")

    def _refuse(self, status: int, message: str) -> None:
        code = "INTERNAL_ERROR" if status >= 500 else "BAD_REQUEST"
        self._send(status, json.dumps({"error_code": code, "message": message}).encode())

    def _send(self, status: int, body: bytes) -> None:
        line = httputil.ResponseStartLine("HTTP/1.1", status, HTTPStatus(status).phrase)
        headers = httputil.HTTPHeaders({"Content-Type": JSON, "Content-Length": str(len(body))})
        if status == 401:
            headers["WWW-Authenticate"] = "Bearer"
        if self._is_refused:
            headers["Connection"] = "close"
        sent = self._connection.write_headers(line, headers, None if self._is_head else body)
        self._connection.finish()
        sent.add_done_callback(self._end)

    def _end(self, sent: "asyncio.Future[None]") -> None:
        self._service.in_hand.discard(self)
        with suppress(StreamClosedError):  # The client has gone.
            sent.result()


def serve(model: Model, listeners: Sequence[socket.socket], host: str, token: str | None) -> None:
    """Answer on bound sockets until SIGTERM or Ctrl-C, and then finish the requests in hand."""
    service = _Service(model, token, (host, *_LOOPBACK_NAMES))

    async def run() -> None:
        server = HTTPServer(service, max_body_size=MAX_BODY_BYTES, body_timeout=_BODY_SECONDS)
        server.add_sockets(listeners)
        loop, stopping = asyncio.get_running_loop(), asyncio.Event()
        for stop in (signal.SIGINT, signal.SIGTERM):
            signal.signal(stop, lambda *_: loop.call_soon_threadsafe(stopping.set))
        await stopping.wait()
        server.stop()
        await asyncio.sleep(0.05)  # Requests that have arrived, but were not yet read.
        while service.in_hand:
            await asyncio.sleep(0.05)
        await server.close_all_connections()

    try:
        asyncio.run(run())
    finally:
        service.pool.shutdown(cancel_futures=True)
