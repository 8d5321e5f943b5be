"""The commands that listen on a port: app and serve."""

import gc
import os
import secrets
import socket
import threading
import webbrowser
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from ipaddress import ip_address
from pathlib import Path
from tempfile import TemporaryDirectory

from typer import Argument

from densa.cli.embedded import EmbeddedCommands
from densa.cli.flags import MODEL_FILE, flag, switch
from densa.cli.output import complain
from densa.cli.progress import compile_engine, telling_of_compiling
from densa.errors import DensaError
from densa.io.files import table_files
from densa.wording import worded_for

# The same for everyone, so that one person's link opens in another's app.
USUAL_PORT = 8642
_GARBAGE_THRESHOLD = 100_000  # Below a command's, which ends before its garbage matters.


def browser_app(
    *,
    data: str | None = Argument(
        None, metavar="[DATA]", help="A table or a saved model to start with."
    ),
    port: int | None = flag("N", f"{USUAL_PORT} by default; 0 is any free one.", min=0, max=65535),
    no_browser: bool = switch("--no-browser", "Only print the address."),
) -> None:
    """Watch a network learn, and get predictions, in your browser."""
    if data is not None and data != "-" and not data.startswith("sample:"):
        table_files(data)
    with _listen(port) as listener, suppress(KeyboardInterrupt):
        token = secrets.token_urlsafe(24)
        address = f"http://127.0.0.1:{listener.getsockname()[1]}/?token={token}"
        print(address, flush=True)
        complain("note", "densa app is at this address, for this computer alone. Ctrl-C ends it.")
        with nullcontext() if no_browser else _opened_in_browser(address):
            from densa.app.server import serve  # The browser starts while the library loads.

            with telling_of_compiling():
                compile_engine()
            gc.set_threshold(_GARBAGE_THRESHOLD)
            serve(listener, token, data, EmbeddedCommands())


@contextmanager
def _opened_in_browser(address: str) -> Iterator[None]:
    """Through a private file, since every user of the machine can read a command line."""
    with TemporaryDirectory(prefix="densa-open-") as folder:
        page = Path(folder, "densa.html")
        page.touch(0o600)
        page.write_text(
            f'<!doctype html><meta http-equiv="refresh" content="0; url={address}">'
            f'<title>densa</title><a href="{address}">Open densa</a>',
            "ascii",
        )
        threading.Thread(target=webbrowser.open, args=[page.as_uri()], daemon=True).start()
        yield


def _listen(port: int | None) -> socket.socket:
    try:
        return socket.create_server(("127.0.0.1", USUAL_PORT if port is None else port))
    except OSError:
        if port is None:
            return _listen(0)
        raise DensaError(f"port {port} is taken or not allowed. Leave out --port.") from None


def serve(
    *,
    model_file: Path = MODEL_FILE,
    port: int = flag("N", "0 is any free one.", default=5000, min=0, max=65535),
    host: str = flag(
        "HOST", "Any but loopback needs a token in DENSA_TOKEN.", default="127.0.0.1", name="--host"
    ),
) -> None:
    """Answer requests for predictions over HTTP, in MLflow's scoring protocol."""
    from tornado.netutil import bind_sockets

    from densa.model.file import load_model
    from densa.serving import server

    token = os.environ.get("DENSA_TOKEN", "").strip() or None
    if token is None and not _is_loopback(host):
        raise DensaError(
            f"other computers could reach --host {host}, so it needs a token. Put a long random "
            "one in the environment variable DENSA_TOKEN."
        )
    model = load_model(model_file)
    try:
        listeners = bind_sockets(port, host)
    except (OSError, UnicodeError) as error:
        cause = getattr(error, "strerror", error)
        raise DensaError(
            f"cannot listen on {host}:{port}: {cause}. Change --port or --host."
        ) from None
    name = f"[{host}]" if ":" in host else host
    print(f"http://{name}:{listeners[0].getsockname()[1]}", flush=True)
    compile_engine()
    gc.set_threshold(_GARBAGE_THRESHOLD)
    complain("note", "POST rows to /invocations at this address. Ctrl-C ends it.")
    with worded_for("python"):  # A client has no flags.
        server.serve(model, listeners, name, token)


def _is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
