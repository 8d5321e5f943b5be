"""`train --recipe best`. Its limit is never reached: the search ends when its patience does."""

import pytest
from distributed import Client
from joblib import Parallel, delayed, parallel_config

from densa import TabularClassifier
from densa.io import checkpoints
from densa.training import portfolio

BEST = "--recipe best --time-limit 1000 --epochs 5 --members 3"
TRAIN = f"train customers.csv --target Churn {BEST}"


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(portfolio, "PATIENCE", 3)


def test_it_shows_what_it_tried_and_kept(densa, customers, tmp_path):
    found = densa(f"{TRAIN} --jobs 1 --out m --json").json["portfolio"]
    weights = [own["weight"] for own in found["tried"] if own["weight"]]
    assert found["tried"][0]["changes"] == {} and sum(weights) == pytest.approx(1)

    run = densa(f"{TRAIN} --jobs 1 --out m --report r.html")
    assert f"Settings: {len(found['tried'])} tried" in run.out and f"{max(weights):.1%}" in run.out
    assert "more time no longer helps" in run.err
    assert "Settings tried" in (tmp_path / "r.html").read_text("utf-8")
    for words in ("predict m customers.csv --reasons 2", "explain m customers.csv"):
        assert densa(words).status == 0


def test_a_crashed_run_trains_no_fold_twice(densa, customers, monkeypatch, tmp_path):
    monkeypatch.setattr(checkpoints, "INTERVAL", 0)
    train_fold, trained = portfolio._train_fold, []

    def crash_once(settings, fold, *others):
        trained.append((settings, fold))
        if len(trained) == 6:
            trained[-1] = None
            raise SystemExit(1)
        return train_fold(settings, fold, *others)

    monkeypatch.setattr(portfolio, "_train_fold", crash_once)
    assert densa(f"{TRAIN} --jobs 1 --out m").status == 1
    assert densa(f"{TRAIN} --jobs 2 --out m --resume").status == 0
    assert len(set(trained)) == len(trained) > 6 and not (tmp_path / "m.checkpoint").exists()


def test_a_streamed_table_gets_other_settings_too(streamed, customers):
    customers.sample(6000, with_replacement=True, seed=0).write_csv("customers.csv")
    run = streamed(f"{TRAIN} --epochs 1 --json")
    assert "Streaming" in run.err and len(run.json["portfolio"]["tried"]) > 3


def test_it_can_be_a_trial_of_a_search(densa, customers):
    run = densa(f"search customers.csv --target Churn {BEST} --recipe tuned --folds 1")
    assert run.status == 0 and "--recipe" in run.out


def test_no_other_recipe_takes_a_cluster(densa):
    assert "--recipe best" in densa("train sample:churn --cluster local").error


@pytest.mark.slow
def test_local_worker_processes_train_the_candidates(densa, customers, monkeypatch):
    monkeypatch.setattr(portfolio, "EnsembleTrainer", None)  # Here, but not in the workers.
    assert len(densa(f"{TRAIN} --cluster local --jobs 1 --json").json["portfolio"]["tried"]) > 3


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:the recipe")
def test_in_python_it_uses_a_cluster_unless_it_is_a_task_there(customers):
    X, y = customers["age", "plan"], customers["Churn"]
    model = TabularClassifier(recipe="best", time_limit=1000, epochs=5, members=3, random_state=0)
    here = {"protocol": "tcp", "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with Client(processes=False, threads_per_worker=2, **here) as client, parallel_config("dask"):

        def tasks_done():
            return sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values())

        model.fit(X, y)
        assert (alone := tasks_done()) > 6
        (fitted,) = Parallel(2)([delayed(model.fit)(X, y)])
        assert tasks_done() - alone < 4 and fitted.score(X, y) > 0.7
