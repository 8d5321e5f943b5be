"""The web server: who may ask, and how a call and its findings and errors travel."""

import asyncio
import json
import secrets
import socket
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import quote

from pydantic import ValidationError
from tornado.httpserver import HTTPServer
from tornado.web import Application, RequestHandler, StaticFileHandler, stream_request_body

from densa.analysis.result import as_json
from densa.app.calls import Calls
from densa.app.commands import Commands
from densa.app.files import MAX_UPLOAD_BYTES, TOO_LARGE, File, named_file
from densa.app.messages import error_for_page, for_page
from densa.app.playground import RULES
from densa.errors import DensaError
from densa.findings import muted
from densa.wording import worded_for

_PAGE_POLICY = "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'; base-uri 'none'"
_FILE_POLICY = (
    "default-src 'none'; style-src 'unsafe-inline'; img-src data:; frame-ancestors 'self'"
)
_NO_TOKEN = "open the address that densa app printed, with its token. Then links like this work."
# Not left to the system's table of types, which on Windows may call a script plain text.
_TYPES = {".js": "text/javascript", ".css": "text/css", ".html": "text/html"}
_CALLS = "start|upload|read|match|play|begin|job|model|row|answer|reasons"


@stream_request_body  # So that a refusal comes before the body is read.
class Guarded(RequestHandler):
    """Refuses a request for another host name, from another origin, or without its secret."""

    def set_default_headers(self) -> None:
        self.set_header("Content-Security-Policy", _PAGE_POLICY)
        self.set_header("Cross-Origin-Resource-Policy", "same-origin")
        self.set_header("X-Content-Type-Options", "nosniff")
        self.set_header("Referrer-Policy", "same-origin")
        self.set_header("Cache-Control", "no-store")

    def prepare(self) -> None:
        headers, port = self.request.headers, self.settings["port"]
        host = headers.get("Host")
        if host not in (f"127.0.0.1:{port}", f"localhost:{port}"):
            self.refuse(403, f"densa app answers only at 127.0.0.1:{port}.")
        elif headers.get("Origin", f"http://{host}") != f"http://{host}":
            self.refuse(403, "densa app answers only its own page.")
        elif not self.is_allowed():
            self.refuse(403, _NO_TOKEN)
        elif float(headers.get("Content-Length", 0)) > MAX_UPLOAD_BYTES:
            self.refuse(413, TOO_LARGE)

    def data_received(self, chunk: bytes) -> None:
        """Only a call has a use for its body."""

    def is_allowed(self) -> bool:
        return _same(self.get_query_argument("token", ""), self.settings["token"])

    def refuse(self, status: int, message: str) -> None:
        self.set_status(status)
        self.set_header("Content-Type", "text/plain; charset=utf-8")
        self.finish(message)

    def write_error(self, status_code: int, **_: Any) -> None:
        self.refuse(status_code, f"densa app could not answer ({status_code}). See its terminal.")


class Page(Guarded, StaticFileHandler):
    """The token earns a cookie, with which a link that has none opens the page.

    A browser sends a cookie to every port, so this one opens only the page's own files.
    """

    def is_allowed(self) -> bool:
        name, secret = f"densa-{self.settings['port']}", self.settings["cookie"]
        if super().is_allowed():
            self.set_cookie(name, secret, httponly=True, samesite="Lax")
            return True
        return _same(self.get_cookie(name) or "", secret)

    def get_content_type(self) -> str:
        return _TYPES.get(Path(self.absolute_path or "").suffix, "text/plain") + "; charset=utf-8"


class Call(Guarded):
    def initialize(self, calls: Calls) -> None:
        self._calls, self._body = calls, bytearray()

    def data_received(self, chunk: bytes) -> None:
        self._body += chunk

    async def post(self, name: str) -> None:
        def call() -> Any:
            if name == "upload":
                return self._calls.upload(self.get_query_argument("name", ""), bytes(self._body))
            return getattr(self._calls, name)(**_arguments(self._body))

        await self._answer(call)

    async def get(self, name: str, key: str) -> None:
        await self._answer(partial(getattr(self._calls, name), key))

    async def _answer(self, call: Callable[[], Any]) -> None:
        try:
            answer = await asyncio.to_thread(_with_findings, call)
        except DensaError as error:
            return self._explain(error_for_page(str(error)))
        except ValidationError as error:
            return self._explain(_invalid(error))
        if isinstance(answer, File):
            is_shown = self.get_query_argument("shown", "") and answer.name.endswith(".html")
            use, name = "inline" if is_shown else "attachment", quote(answer.name)
            self.set_header("Content-Disposition", f"{use}; filename*=UTF-8''{name}")
            self.set_header("Content-Type", "text/html" if is_shown else "application/octet-stream")
            self.set_header("Content-Security-Policy", _FILE_POLICY)
        else:
            self.set_header("Content-Type", "application/json")
        self.finish(answer.content if isinstance(answer, File) else answer)

    def _explain(self, error: dict[str, Any]) -> None:
        self.set_header("Remedies", json.dumps(error["remedies"]))
        self.refuse(400, error["message"])


def serve(listener: socket.socket, token: str, data: str | None, commands: Commands) -> None:
    """Answer on a bound socket until Ctrl-C."""
    calls = Calls(None if data is None else named_file(data), commands)
    files = {"path": Path(__file__).with_name("static"), "default_filename": "index.html"}
    application = Application(
        [
            (rf"/call/({_CALLS})", Call, {"calls": calls}),
            (r"/file/(download|network)/(\w+)", Call, {"calls": calls}),
            (r"/?(.*)", Page, files),
        ],
        port=listener.getsockname()[1],
        token=token,
        cookie=secrets.token_urlsafe(),
        log_function=lambda handler: None,
    )

    async def run() -> None:
        listener.setblocking(False)
        HTTPServer(application, max_body_size=MAX_UPLOAD_BYTES).add_socket(listener)
        await asyncio.Event().wait()

    with closing(calls), worded_for("app"):
        asyncio.run(run())


def _arguments(body: bytearray) -> dict[str, Any]:
    try:
        return dict(json.loads(body or b"{}"))
    except (TypeError, ValueError):
        raise DensaError("a call takes one JSON object.") from None


def _with_findings(call: Callable[[], Any]) -> File | str:
    with muted() as findings:
        answer = call()
    if isinstance(answer, File):
        return answer
    answer["findings"] = [*answer.get("findings", ()), *for_page(findings)]
    return json.dumps(as_json(answer), allow_nan=False, default=str)


def _invalid(error: ValidationError) -> dict[str, Any]:
    """The controls send only valid settings, so this one came from a link."""
    names = [str(part) for part in error.errors()[0]["loc"]]
    name = next((own for own in names if own in RULES), None)
    message = RULES[name] if name else f'densa app cannot use what was given for "{names[-1]}".'
    return {"message": message, "remedies": [{"setting": name, "value": None, "purpose": ""}]}


def _same(given: str, secret: str) -> bool:
    return secrets.compare_digest(given.encode(), secret.encode())
