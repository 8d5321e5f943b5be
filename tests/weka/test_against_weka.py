"""The whole printout, beside that of real Weka 3.9.7. .ci/get-weka fetches it and its tables."""

import os
import re
import shlex
import shutil
from itertools import takewhile
from pathlib import Path
from subprocess import PIPE, Popen

import numpy as np
import pytest

SETS = ["iris", "diabetes", "glass", "ionosphere", "vote", "labor", "cpu"]
OUTPUT = "weka.classifiers.evaluation.output.prediction"
WEIGHT = re.compile(r"^(    (?:Threshold|Node|Attrib).*    )(\S+)$", re.MULTILINE)


def folder(variable):
    if variable not in os.environ:
        pytest.skip(f"set {variable}; see .ci/get-weka")
    return Path(os.environ[variable]).resolve()


@pytest.fixture(scope="module")
def real_weka(tmp_path_factory):
    """Run a command line on a copy of the current folder, in a Java that stays up."""
    home = tmp_path_factory.mktemp("weka")
    java = ["java", "-Duser.timezone=UTC", "-Duser.language=en", "-XX:+UseSerialGC"]
    runner = ["-cp", folder("WEKA_JARS") / "*", Path(__file__).with_name("Runner.java")]
    command = [*java, *runner, "weka.classifiers.functions.MultilayerPerceptron"]
    with Popen(command, stdin=PIPE, stdout=PIPE, text=True, cwd=home) as process:

        def run(line):
            shutil.copytree(Path.cwd(), home, dirs_exist_ok=True)
            print(*shlex.split(line), sep="\t", file=process.stdin, flush=True)
            return "".join(takewhile("END OF RUN\n".__ne__, process.stdout))

        yield run


def table(name):
    return shlex.quote(str(folder("WEKA_DATA") / f"{name}.arff"))


def weights_in(printout):
    return np.array([float(found[1]) for found in WEIGHT.findall(printout)])


def assert_same_printout(ours, theirs):
    """Weights agree to 1e-6, and all else but the times to the letter."""

    def blanked(text):
        return re.sub(r": [\d.]+ seconds", ": some seconds", WEIGHT.sub(r"\1weight", text))

    assert "===" in theirs
    assert blanked(ours).split("\n") == blanked(theirs).split("\n")
    np.testing.assert_allclose(weights_in(ours), weights_in(theirs), rtol=0, atol=1e-6)


@pytest.fixture
def check(densa, real_weka):
    def run_both(line):
        theirs, ours = real_weka(line), densa(f"weka {line}")
        assert ours.status == 0, ours.err
        assert_same_printout(ours.out, theirs)
        return ours

    return run_both


def test_a_table_of_every_kind_prints_as_in_weka(check, shop):
    check("-t shop.arff -N 30 -x 3")


@pytest.mark.slow
@pytest.mark.parametrize("name", SETS)
def test_the_defaults_print_as_in_weka(check, name):
    check(f"-t {table(name)}")


@pytest.mark.slow
@pytest.mark.parametrize("name", SETS)
@pytest.mark.parametrize(
    "flags",
    [
        "-N 20 -L 0.1 -M 0.7 -S 42 -H t,o -x 3 -s 7",
        "-N 200 -V 20 -E 3 -H i -x 4",
        "-N 20 -V 30 -D -H 3,a,2 -split-percentage 66",
        "-N 20 -B -R -H 0 -split-percentage 70.5 -preserve-order",
        "-N 3 -L 0.001 -C -x 2",
        "-N 3 -L 0.001 -I -x 2 -do-not-output-per-class-statistics",
        "-N 20 -x 3 -p first-2,4 -distribution",
    ],
)
def test_each_flag_means_what_it_does_in_weka(check, name, flags):
    check(f"-t {table(name)} {flags}")


@pytest.mark.slow
@pytest.mark.parametrize(
    "flags",
    [
        "-T later.arff",
        "-T later.arff -c 6 -V 25",
        "-c first -x 4 -I -C -L 1e-4 -H 2",
        "-c 2 -B -H '2, 3' -A -batch-size 5 -num-decimal-places 4 -x 2",
        "-c 3 -V 1 -x 5 -o",
        "-c 4 -no-cv -v",
        "-c 5 -x 2",
        "-c 6 -I -split-percentage 50 -s 3 -v",
        "-split-percentage 50 -no-cv",
        "-split-percentage 97 -o -v",
        "-c 6 -split-percentage 99 -o -v",
        "-L 1.5 -M -1 -V 100 -S -1 -E 0 -H 5,0 -no-cv",
        "-H 2.5 -no-cv",
        "-H 2.0,,1 -S 2000000000 -no-cv",
        "-x 2 -p 0",
        "-x 2 -p 2 -classifications CSV",
        "-H '' -no-cv",
        "-no-cv -p 1-last",
        "-T later.arff -c 6 -p 3,1",
        "-split-percentage 60 -p 0 -distribution",
        f"-x 2 -classifications '{OUTPUT}.CSV -p 1-3 -distribution'",
        f"-T later.arff -c 6 -classifications '{OUTPUT}.CSV -use-tab -decimals 6 -distribution'",
        f"-T later.arff -classifications '{OUTPUT}.PlainText -decimals 1 -p 2'",
        "-T later.arff -c 6 -classifications 'PlainText -decimals 0'",
        "-T later.arff -classifications 'CSV -suppress'",
        "-T later.arff -classifications 'CSV -suppress -file listed.csv'",
    ],
)
def test_weights_gaps_and_dates_are_handled_as_in_weka(check, shop, flags):
    check(f"-t shop.arff -N 25 {flags}")


@pytest.mark.slow
@pytest.mark.parametrize("flags", ["-N 1 -V 20", "-N 2 -V 20", "-N 1 -V 50 -x 80 -o"])
def test_the_shortest_runs_stop_as_in_weka(check, shop, flags):
    check(f"-t shop.arff {flags}")


@pytest.mark.slow
def test_segment_agrees_until_rounding_drives_it_apart(check, real_weka):
    check(f"-t {table('segment-challenge')} -T {table('segment-test')} -N 20")
    # Weka itself cannot hold 1e-6 for long, if its rate is off by the last bit.
    line = f"-t {table('segment-challenge')} -no-cv -N 100 -L"
    exact, nudged = (weights_in(real_weka(f"{line} {rate}")) for rate in (0.3, 0.1 + 0.2))
    assert np.abs(exact - nudged).max() > 1e-6


@pytest.mark.slow
def test_divergence_restarts_as_in_weka(check):
    assert "started again" in check(f"-t {table('cpu')} -L 1 -M 0.2 -H 0 -x 2").err


@pytest.mark.slow
@pytest.mark.parametrize(("name", "flags"), [("soybean", "-x 2"), ("cpu.with.vendor", "-c 1 -x 2")])
def test_many_classes_are_lettered_as_in_weka(check, name, flags):
    check(f"-t {table(name)} -N 3 -H 4 {flags}")


@pytest.mark.slow
def test_a_csv_file_is_read_as_in_weka(check, tmp_path):
    random = np.random.RandomState(0)
    kinds, classes = random.choice(list("bca?"), 40), random.choice(list("zx"), 40)
    rows = [f"{n + 1},{random.rand():.3f},1,{kinds[n]},{classes[n]}" for n in range(40)]
    (tmp_path / "plain.csv").write_text("\n".join(["id,size,fixed,kind,class", *rows, ""]))
    check("-t plain.csv -N 20 -x 2")


@pytest.mark.slow
def test_attributes_with_one_label_or_no_values_train_as_in_weka(check, tmp_path):
    header = "@relation r\n@attribute a {x}\n@attribute b numeric\n@attribute c numeric\n"
    rows = "".join(f"x,?,{n},{'pq'[n % 3 > 0]}\n" for n in range(12))
    (tmp_path / "bare.arff").write_text(f"{header}@attribute d {{p,q}}\n@data\n{rows}")
    check("-t bare.arff -N 20 -x 2")


@pytest.mark.slow
@pytest.mark.parametrize("target", ["last", "6"])
@pytest.mark.parametrize("flags", ["", "-t shop.arff", "-p 1"])
def test_a_loaded_model_prints_as_in_weka(densa, real_weka, shop, target, flags):
    training = f"-t shop.arff -c {target} -N 20 -split-percentage 50 -d"
    testing = f"-T later.arff -c {target} {flags} -l"
    real_weka(f"{training} java.model")
    densa(f"weka {training} ours.model")
    assert_same_printout(
        densa(f"weka {testing} ours.model").out, real_weka(f"{testing} java.model")
    )
