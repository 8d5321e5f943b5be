"""The `--cluster` flag of `train`, `search` and `compare`."""

import logging
import re
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from densa.cli.flags import flag
from densa.cli.progress import compile_engine
from densa.errors import DensaError

CLUSTER = flag(
    "ADDRESS",
    "Run the fits on this Dask scheduler's workers. local starts --jobs of them here.",
    rich_help_panel="Time",
)

_CONNECT_SECONDS = 3


@contextmanager
def cluster_at(address: str | None, jobs: int | None) -> Iterator[None]:
    """Within this, joblib's backend is the cluster. With no address, nothing changes."""
    if address is None:
        yield
        return
    try:
        from distributed import Client
    except ImportError:
        raise DensaError('--cluster needs Dask. Add it with: pip install "densa[dask]"') from None
    from joblib import parallel_config

    from densa.training.cluster import check_cluster

    # Dask logs tracebacks for what it then mends, and what it cannot mend becomes our error.
    logging.getLogger("distributed").setLevel(logging.CRITICAL + 1)
    with ExitStack() as stack:
        if address == "local":
            client = stack.enter_context(Client(stack.enter_context(_local_cluster(jobs))))
            client.run(warnings.simplefilter, "ignore")  # They share our terminal.
        else:
            _check_scheduler(address)
            client = stack.enter_context(Client(address, timeout=_CONNECT_SECONDS))
        check_cluster(stack.enter_context(parallel_config("dask", client=client))["backend"])
        yield


def _check_scheduler(address: str) -> None:
    """Dask's client would wait for ever on a port that takes the call and says nothing."""
    import asyncio

    from distributed import Security, rpc

    async def kind_of_server() -> str:
        security = Security().get_connection_args("client")
        async with rpc(address, timeout=_CONNECT_SECONDS, connection_args=security) as server:
            return (await server.identity())["type"]

    try:
        if not re.fullmatch(r".+:\d{1,5}", address):
            raise ValueError
        found = asyncio.run(asyncio.wait_for(kind_of_server(), _CONNECT_SECONDS))
    except ValueError:
        raise DensaError(
            f'--cluster takes local, or an address such as tcp://HOST:8786, not "{address}".'
        ) from None
    except Exception:  # Whatever else listens there may answer with anything.
        found = None
    if found != "Scheduler":
        raise DensaError(
            f"no Dask scheduler answers at {address}. Check that it runs, and give the "
            'address that it printed after "Scheduler at".'
        )


def _local_cluster(jobs: int | None) -> Any:
    from distributed import LocalCluster

    from densa.engine.threads import cores_for

    compile_engine()
    return LocalCluster(
        n_workers=cores_for(jobs),
        threads_per_worker=1,
        memory_limit=None,
        host="127.0.0.1",
        dashboard_address=None,
        # With no dashboard, Dask would still serve its health pages on a fixed port.
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        silence_logs=logging.CRITICAL,
    )
