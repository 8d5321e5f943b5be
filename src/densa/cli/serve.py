"""densa serve"""

import gc
import os
from ipaddress import ip_address
from typing import Annotated

from typer import Option

from densa.cli.output import complain
from densa.cli.progress import compile_engine
from densa.cli.table_flags import ModelFile
from densa.errors import DensaError
from densa.wording import worded_for


def serve(
    *,
    model_file: ModelFile,
    port: Annotated[int, Option(metavar="N", min=0, max=65535, help="0 is any free one.")] = 5000,
    host: Annotated[
        str, Option("--host", metavar="HOST", help="Any but loopback needs a token in DENSA_TOKEN.")
    ] = "127.0.0.1",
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
    gc.set_threshold(100_000)  # Below a command's, which ends before its garbage matters.
    complain("note", "POST rows to /invocations at this address. Ctrl-C ends it.")
    with worded_for("python"):  # A client has no flags.
        server.serve(model, listeners, name, token)


def _is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
