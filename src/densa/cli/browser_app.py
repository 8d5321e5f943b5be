"""densa app"""

import secrets
import socket
import threading
import webbrowser
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

from typer import Argument, Option

from densa.cli.embedded import EmbeddedCommands
from densa.cli.output import complain
from densa.cli.progress import compile_engine, telling_of_compiling
from densa.errors import DensaError
from densa.io.files import table_files

# The same for everyone, so that one person's link opens in another's app.
USUAL_PORT = 8642


def browser_app(
    *,
    data: Annotated[
        str | None, Argument(metavar="[DATA]", help="A table or a saved model to start with.")
    ] = None,
    port: Annotated[
        int | None,
        Option(metavar="N", min=0, max=65535, help=f"{USUAL_PORT} by default; 0 is any free one."),
    ] = None,
    no_browser: Annotated[bool, Option("--no-browser", help="Only print the address.")] = False,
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
