"""`densa weka` beside real Weka: one fit, and the whole default command of eleven.

    python benchmarks/weka.py JARS DATA [--repeats 2]

.ci/get-weka fetches both folders. The two take turns, and each one's best run counts. Training is
the time that each prints for building its model; the command is timed from outside. Both get
every core, whatever limits the shell sets, and Python keeps its bytecode, as an installed one does.
"""

import argparse
import os
import re
import subprocess
import sys
import time
from pathlib import Path

UNSET = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "PYTHONDONTWRITEBYTECODE")


def measure(command):
    """The printout, the seconds on the clock, and the seconds on all cores."""
    began, before = time.perf_counter(), os.times()
    text = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    seconds, after = time.perf_counter() - began, os.times()
    cpu = (
        after.children_user + after.children_system - before.children_user - before.children_system
    )
    return text, seconds, cpu


def run_once(program, table):
    one_fit = measure([*program, "-t", table, "-no-cv"])[0]
    text, seconds, cpu = measure([*program, "-t", table])
    training = float(re.search(r"build model: (\S+) seconds", one_fit)[1])
    return (training, seconds, cpu), re.findall(r"Correctly Classified.* (\S+) +%", text)[-1]


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("jars", type=Path)
    parser.add_argument("data", type=Path)
    parser.add_argument("--repeats", type=int, default=2)
    arguments = parser.parse_args()
    for name in UNSET:
        os.environ.pop(name, None)
    table = arguments.data / "segment-challenge.arff"
    weka = ["java", "-cp", arguments.jars / "*", "weka.classifiers.functions.MultilayerPerceptron"]
    densa = [sys.executable, "-m", "densa", "weka"]

    measure([*densa, "-t", table, "-N", "1"])  # The engine compiles once, on its first run.
    runs = [(run_once(weka, table), run_once(densa, table)) for _ in range(arguments.repeats)]
    print(f"{table.stem:24}{'Weka s':>10}{'densa s':>10}{'ratio':>8}")
    for place, name in enumerate(["training", "whole command", "whole command, CPU"]):
        theirs, ours = (min(run[side][0][place] for run in runs) for side in (0, 1))
        print(f"{name:24}{theirs:10.2f}{ours:10.2f}{theirs / max(ours, 0.01):8.1f}")
    print(f"{'cross-validated, % right':24}{runs[0][0][1]:>10}{runs[0][1][1]:>10}")


if __name__ == "__main__":
    main()
