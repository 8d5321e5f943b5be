"""Real schedulers and workers, each a process started here, on loopback and a free port."""

import os
import socket
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from threading import Event

import psutil
import pytest
from distributed import Client
from joblib import parallel_config

import densa as library
from densa.analysis.search import recipes_of, search_recipes
from densa.cli.cluster_flag import cluster_at
from densa.estimators.inputs import dataset_of_inputs
from densa.training.cluster import shared_by_workers
from densa.training.fit import FitOptions
from densa.training.parallel import run_tasks

CHURN = "customers.csv --target Churn --json"
SEARCH = f"search {CHURN} --trials 6 --epochs 20 --score-all"
COMPARE = f"compare {CHURN} --hidden 4 --folds 2 --repeats 1"
LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
GRID = {"hidden": list(range(2, 14)), "epochs": 400, "patience": 400}


class Cluster:
    def __init__(self, stack, folder):
        self._stack, self._folder, self.workers = stack, folder, []
        scheduler_file = folder / "scheduler.json"
        self.scheduler = self._start("scheduler", "--port", "0", "--scheduler-file", scheduler_file)
        self.client = Client(scheduler_file=str(scheduler_file), set_as_default=False, timeout=120)
        self.address = self.client.scheduler.address
        stack.callback(self.client.close)

    def add_workers(self, count, **environment):
        wanted = len(self.client.nthreads()) + count
        for _ in range(count):
            self.start_worker(**environment)
        self.client.wait_for_workers(wanted, timeout=120)

    def start_worker(self, **environment):
        flags = [self.address, "--no-nanny", "--nthreads", "1", "--local-directory", self._folder]
        self.workers.append(self._start("worker", *flags, **environment))

    def _start(self, *words, **environment):
        command = [sys.executable, "-m", "dask", *words, *LOOPBACK]
        process = subprocess.Popen(command, env=os.environ | environment, stderr=subprocess.DEVNULL)
        self._stack.callback(process.wait)
        self._stack.callback(process.kill)
        return process


@pytest.fixture
def cluster(tmp_path):
    with ExitStack() as stack:
        yield Cluster(stack, tmp_path)


@pytest.fixture
def other_release(tmp_path):
    """A path on which densa is this code, under another number."""
    source, copy = Path(library.__file__).parent, tmp_path / "other" / "densa"
    copy.mkdir(parents=True)
    (copy / "__init__.py").write_text(f"__path__.append({str(source)!r})")
    (copy / "version.py").write_text('VERSION = "0.0.1"')
    return str(copy.parent)


def without_times(result):
    if isinstance(result, dict):
        return {key: without_times(v) for key, v in result.items() if not key.endswith("seconds")}
    return list(map(without_times, result)) if isinstance(result, list) else result


def search_with(customers, on_done):
    dataset = dataset_of_inputs(customers["age", "plan"], customers["Churn"], test_size=0.2)
    return search_recipes(dataset, recipes_of(GRID, None, 0), FitOptions(), on_done=on_done)


@pytest.mark.slow
def test_a_cluster_of_one_thread_does_the_work_and_gives_the_local_results(
    densa, customers, cluster
):
    cluster.add_workers(1)
    for words in (SEARCH, COMPARE):
        remote = densa(f"{words} --cluster {cluster.address}").json
        assert without_times(remote) == without_times(densa(words).json)
    done = cluster.client.run(lambda dask_worker: dask_worker.state.executed_count)
    assert sum(done.values()) >= 6 + (5 + 1) + 8 * 2


@pytest.mark.slow
def test_local_workers_listen_on_loopback_alone_and_end_with_the_command(customers):
    X, y, grid = customers["age", "plan"], customers["Churn"], {"hidden": [2, 3], "epochs": 5}
    before = set(psutil.Process().children())
    with cluster_at("local", 2):
        remote = library.search(X, y, grid)
        started = set(psutil.Process().children()) - before
        sockets = [own for p in [psutil.Process(), *started] for own in p.net_connections()]
        listening = {own.laddr.ip for own in sockets if own.status == psutil.CONN_LISTEN}
        workers = [process for process in started if process.net_connections()]
    assert listening == {"127.0.0.1"} and len(workers) == 2
    assert not any(worker.is_running() for worker in workers)
    assert without_times(remote.to_dict()) == without_times(library.search(X, y, grid).to_dict())


@pytest.mark.slow
def test_the_data_travels_once_and_killed_workers_lose_no_trial(customers, cluster):
    local = without_times(search_with(customers, None).to_dict())
    cluster.add_workers(2)

    def kill_every_holder_of_the_data(done, _):
        if done == 3:
            for worker in cluster.workers:
                worker.kill()
                worker.wait()
            cluster.start_worker()

    with parallel_config("dask", client=cluster.client):
        assert without_times(search_with(customers, None).to_dict()) == local
        work = cluster.client.run(
            lambda dask_worker: (
                sum(len(transfer["keys"]) for transfer in dask_worker.transfer_incoming_log),
                dask_worker.state.executed_count,
            )
        )
        # One worker has the data from the scheduler, and the other from it.
        assert sorted(fetched for fetched, _ in work.values()) == [0, 1]
        assert min(executed for _, executed in work.values()) > 1
        assert (
            without_times(search_with(customers, kill_every_holder_of_the_data).to_dict()) == local
        )


@pytest.mark.slow
def test_every_worker_keeps_its_copy_until_the_study_ends(cluster):
    cluster.add_workers(2)
    client = cluster.client
    with parallel_config("dask", client=client):
        with shared_by_workers(client, b"table") as shared:
            client.amm.run_once()  # Dask tidies its workers' memory every two seconds.
            assert len(client.who_has([shared])[shared.key]) == 2
        # The scheduler takes a client's messages in order, so this comes after the release.
        (last := client.submit(int)).result()
        left = client.run_on_scheduler(lambda dask_scheduler: list(dask_scheduler.tasks))
        assert left == [last.key]


@pytest.mark.slow
def test_no_worker_and_another_release_are_refused(densa, customers, cluster, other_release):
    with (
        parallel_config("dask", client=cluster.client, wait_for_workers_timeout=0.2),
        pytest.raises(library.DensaError, match="no worker"),
    ):
        search_with(customers, None)
    cluster.add_workers(1, PYTHONPATH=other_release)
    assert "has densa 0.0.1" in densa(f"{SEARCH} --cluster {cluster.address}").error
    (worker,) = cluster.client.nthreads()
    assert "no Dask scheduler" in densa(f"{SEARCH} --cluster {worker}").error


@pytest.mark.slow
def test_another_release_that_joins_late_is_refused(cluster, other_release):
    cluster.add_workers(1)

    def swap_workers(*_):
        cluster.add_workers(1, PYTHONPATH=other_release)
        cluster.workers[0].kill()

    with (
        parallel_config("dask", client=cluster.client),
        pytest.raises(library.DensaError, match=r"a worker has densa 0\.0\.1"),
    ):
        run_tasks([lambda *_: None, lambda *_: Event().wait()], None, None, swap_workers)


@pytest.mark.slow
def test_a_study_outlives_more_preemptions_than_dask_allows(cluster, tmp_path):
    cluster.add_workers(3)
    cluster.client.run_on_scheduler(
        lambda dask_scheduler: setattr(dask_scheduler, "allowed_failures", 1)
    )

    def preempted_twice(data, _):
        for mark in (tmp_path / "first", tmp_path / "second"):
            if not mark.exists():
                mark.touch()
                os._exit(1)
        return data

    results = []
    with parallel_config("dask", client=cluster.client):
        run_tasks(
            [preempted_twice, lambda *_: 7], "table", None, lambda *done: results.append(done)
        )
    assert sorted(results) == [(0, "table"), (1, 7)]


@pytest.mark.slow
@pytest.mark.parametrize("workers", [1, 2])
def test_a_fit_that_kills_its_workers_is_an_error_not_a_wait(cluster, workers, monkeypatch):
    monkeypatch.setattr("densa.training.cluster._REPLACEMENT_SECONDS", 1)
    cluster.add_workers(workers)
    cluster.client.run_on_scheduler(
        lambda dask_scheduler: setattr(dask_scheduler, "allowed_failures", 0)
    )
    with (
        parallel_config("dask", client=cluster.client),
        pytest.raises(library.DensaError, match="killed every worker"),
    ):
        run_tasks([lambda *_: os._exit(1)], None, None, print)


@pytest.mark.slow
def test_a_scheduler_that_dies_is_an_error_not_a_wait(customers, cluster):
    cluster.add_workers(1)
    with cluster_at(cluster.address, None), pytest.raises(library.DensaError, match="cluster"):
        search_with(customers, lambda done, _: done and cluster.scheduler.kill())


@pytest.mark.slow
@pytest.mark.parametrize("silent", [False, True])
def test_an_unreachable_scheduler_is_named(densa, customers, silent):
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        if silent:
            ours.listen()
        address = f"127.0.0.1:{ours.getsockname()[1]}"
        assert (
            f"no Dask scheduler answers at {address}"
            in densa(f"{SEARCH} --cluster {address}").error
        )


@pytest.mark.parametrize("address", ["", "4", "locale", "tcp://"])
def test_what_is_no_address_is_refused(densa, address):
    assert "tcp://HOST:8786" in densa("compare sample:wdbc --cluster", address).error


def test_without_dask_the_extra_is_named(densa, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    assert "densa[dask]" in densa("search sample:wdbc --cluster local").error
