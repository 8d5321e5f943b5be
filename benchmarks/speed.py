"""Time whole fits of MLPClassifier beside scikit-learn, PyTorch, JAX and FANN.

python benchmarks/speed.py
python benchmarks/speed.py --threads 1 2 --workloads wide large --peers sklearn
"""

from workloads import HEADLINE, LARGE, Workload, best_times, blas_rate, print_row  # isort: skip

import argparse
import time
from collections.abc import Callable

from speed_peers import PEERS, with_densa
from threadpoolctl import threadpool_limits

_SECONDS_EACH = 1.5


def main() -> None:
    options = parse_options()
    clock = time.process_time if options.cpu_time else time.perf_counter
    groups = {"headline": HEADLINE, "large": LARGE}
    known = HEADLINE | LARGE
    chosen = {name: known[name] for word in options.workloads for name in groups.get(word, [word])}
    for dtype in options.dtypes:
        first_times: dict[str, float] = {}
        for threads in options.threads:
            with threadpool_limits(threads):
                blas = blas_rate(dtype, clock)
                print(f"\n{dtype}, {threads} thread(s); a large BLAS product: {blas:.0f} GFLOP/s\n")
                peers = [f"{peer} ms (times densa)" for peer in options.peers]
                print_row("workload", "densa ms", "GFLOP/s", "of BLAS", "thread gain", *peers)
                print_row(*["---"] * (5 + len(peers)))
                for name, workload in chosen.items():
                    times = time_fits(workload, dtype, threads, options, clock)
                    ours = times["densa"]
                    rate, gain = (
                        workload.operations() / ours / 1e9,
                        first_times.setdefault(name, ours) / ours,
                    )
                    theirs = [
                        f"{times[peer] * 1e3:.1f} ({times[peer] / ours:.2f})"
                        if peer in times
                        else ""
                        for peer in options.peers
                    ]
                    figures = (
                        f"{ours * 1e3:.2f}",
                        f"{rate:.1f}",
                        f"{rate / blas:.0%}",
                        f"{gain:.2f}",
                    )
                    print_row(name, *figures, *theirs)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    workloads, dtypes = ["headline", "large", *HEADLINE, *LARGE], ["float32", "float64"]
    parser.add_argument("--workloads", nargs="+", choices=workloads, default=["headline"])
    parser.add_argument("--dtypes", nargs="+", choices=dtypes, default=dtypes)
    parser.add_argument("--peers", nargs="*", choices=list(PEERS), default=list(PEERS))
    parser.add_argument(
        "--threads", nargs="+", type=int, default=[1], help="gain is over the first"
    )
    parser.add_argument("--repeats", type=int, default=10, help="fewer if a fit is slow")
    parser.add_argument("--cpu-time", action="store_true", help="for one thread of a busy machine")
    return parser.parse_args()


def time_fits(
    workload: Workload,
    dtype: str,
    threads: int,
    options: argparse.Namespace,
    clock: Callable[[], float],
) -> dict[str, float]:
    X, y = workload.data(dtype)
    makers = {"densa": with_densa, **{peer: PEERS[peer] for peer in options.peers}}
    fits = {name: fit for name, make in makers.items() if (fit := make(workload, X, y, threads))}
    if threads == 1:
        return best_times(fits, options.repeats, clock, _SECONDS_EACH)
    times = {}
    for name, fit in fits.items():
        time.sleep(0.2)  # Until the last library's threads stop spinning.
        times |= best_times({name: fit}, options.repeats, clock, _SECONDS_EACH)
    return times


if __name__ == "__main__":
    main()
