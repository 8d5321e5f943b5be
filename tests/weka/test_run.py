import os
import re
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from densa.weka import multilayer_perceptron
from densa.weka.options import Command

LINE = "@relation line\n@attribute x numeric\n@attribute y numeric\n@data\n" + "".join(
    f"{x},{3 * x + x % 4}\n" for x in range(40)
)


def without_times(result):
    assert result.status == 0, result.err
    return re.sub(r"Time taken.*|\nOptions:.*\n", "", result.out)


def test_figures_are_those_that_weka_printed_for_this_table(densa, shop):
    out = densa("weka -t shop.arff -N 30 -x 3").out
    assert float(re.search(r"Threshold +(\S+)", out)[1]) == pytest.approx(
        -1.3788971209277057, abs=1e-9
    )
    assert out.partition("=== Stratified cross-validation ===\n\n")[2].startswith(
        "Correctly Classified Instances          64.5             79.8762 %\n"
        "Incorrectly Classified Instances        16.25            20.1238 %\n"
        "Kappa statistic                          0.6638\n"
        "Mean absolute error                      0.2263\n"
        "Root mean squared error                  0.3252\n"
        "Relative absolute error                 52.1289 %\n"
        "Root relative squared error             68.52   %\n"
    )


def test_the_number_of_threads_changes_nothing(densa, shop, monkeypatch):
    outputs = set()
    for cores in (1, 4):
        monkeypatch.setattr(multilayer_perceptron, "cores_allowed", lambda cores=cores: cores)
        outputs.add(without_times(densa("weka -t shop.arff -N 50 -V 20")))
    assert len(outputs) == 1


@pytest.mark.parametrize(
    ("flag", "used"),
    [
        *[("-L 0", "-L 0.3"), ("-L 1.5", "-L 0.3"), ("-L NaN", "-L 0.3"), ("-M 2", "-M 0.2")],
        *[("-N 0", "-N 500"), ("-V 100", "-V 0"), ("-S -1", "-S 0"), ("-E 0", "-E 20")],
        *[("-H 5,0", "-H a"), ("-H -1", "-H a"), ("-H 2.5", "-H a")],
    ],
)
def test_a_flag_out_of_range_warns_of_the_value_used(densa, shop, flag, used):
    result = densa(f"weka -t shop.arff -no-cv {flag}")
    assert re.fullmatch(f"warning: .*using {used} instead.\n", result.err)
    assert without_times(result) == without_times(densa("weka -t shop.arff -no-cv"))


def test_the_older_flag_i_changes_nothing(densa, shop):
    line = "weka -t shop.arff -N 2 -no-cv"
    assert without_times(densa(f"{line} -i")) == without_times(densa(line))


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("-G", "no network editor"),
        ("-k", "-k is not supported"),
        ("-nocv", "Did you mean -no-cv?"),
        ("--seed 3", "unknown flag --seed"),
        ("later.arff", "belongs to no flag"),
        ("-N 1 -N 2", "given twice"),
        ("-N -D", "-N needs a value"),
        ("-N 1.5", "whole number"),
        ("-L 0,3", "takes a number"),
        ("-H wide", "-H takes widths"),
        ("-H 100000000000", "does not fit in memory"),
        ("-c 0", "positions run from 1 to 7"),
        ("-x 1", "2 or more"),
        ("-x 81", "81 folds"),
        ("-split-percentage 100", "below 100"),
        ("-split-percentage 99.9", "none to test"),
        ("-split-percentage 50 -x 3", "Keep one"),
        ("-preserve-order", "needs -split-percentage"),
        ("-distribution", "needs -p"),
        ("-p 0 -distribution -classifications CSV", "a place in -classifications"),
        ("-p x", "-p takes 0"),
        ("-p 2-8", "only 7"),
        ("-classifications XML", "PlainText or CSV"),
        ("-classifications 'CSV -file shop.arff'", "also an input"),
        ("-d shop.arff", "also an input"),
        ("-d model.xml", "XML options"),
        ("-l model", "-T"),
        ("-T absent.arff", "absent.arff"),
        ("-T sample:wdbc", "lacks the columns"),
    ],
)
def test_a_bad_command_gets_one_line_and_exits_2(densa, shop, flags, cause):
    status, out, err = densa(f"weka -t shop.arff {flags}")
    assert (status, out, len(err.splitlines())) == (2, "", 1)
    assert err.startswith("error: ") and cause in err


@pytest.mark.parametrize(
    ("attributes", "rows", "cause"),
    [
        (["s string", "y {p,q}"], "a,p\nb,q", "string attribute"),
        (["x numeric", "y {p}"], "1,p\n2,p", "only one class"),
        (["x numeric", "y {p,q}"], "1,?\n2,?", "no training row"),
        (["x numeric", "y {p,q}"], "1,p\nInfinity,q", "row 2"),
        (["x numeric", "y {p,q}"], "", "no rows"),
        (["y {p,q}"], "p\nq", "no column to learn from"),
    ],
)
def test_a_table_that_cannot_be_learned_is_refused(densa, attributes, rows, cause):
    header = "".join(f"@attribute {attribute}\n" for attribute in attributes)
    Path("t.arff").write_text(f"@relation t\n{header}@data\n{rows}\n")
    status, _, err = densa("weka -t t.arff -no-cv")
    assert status == 2 and cause in err


def test_divergence_restarts_with_a_warning_or_under_r_fails(densa):
    Path("line.arff").write_text(LINE)
    line = "weka -t line.arff -H 0 -I -no-cv"
    restarted, failed = densa(line), densa(f"{line} -R -d m")
    assert restarted.status == 0 and "started again" in restarted.err
    assert failed.status == 2 and "diverged in epoch" in failed.err and not Path("m").exists()


def test_weights_that_are_diverging_get_a_warning_and_are_not_saved(densa):
    Path("line.arff").write_text(LINE)
    line = "weka -t line.arff -H 0 -I -no-cv -N 1"
    assert "is diverging" in densa(line).err
    assert densa(f"{line} -d m").status == 2 and not Path("m").exists()


def test_a_spreadsheet_trains_as_the_same_table_in_arff(densa):
    Path("line.arff").write_text(LINE)
    rows = LINE.partition("@data\n")[2].replace(",", ",0;").replace("\n", ",0\r\n")
    Path("line.csv").write_text(f"x;y\r\n{rows}", encoding="utf-8-sig", newline="")
    assert without_times(densa("weka -t line.csv -N 9")) == without_times(
        densa("weka -t line.arff -N 9")
    )


def test_notes_on_reading_stay_out_of_the_printout(densa):
    rows = LINE.partition("@data\n")[2]
    Path("plain.csv").write_text(f"x,y\n{rows}")
    Path("titled.csv").write_text(f"Exported on Monday\n\nx,y\n{rows}")
    titled = densa("weka -t titled.csv -N 9")
    assert without_times(titled) == without_times(densa("weka -t plain.csv -N 9"))
    assert "line" in titled.err


def test_advice_to_use_a_reading_flag_says_that_there_is_none(densa):
    Path("t.csv").write_text("day,y\n03/04/2020,p\n05/06/2020,q\n")
    status, _, err = densa("weka -t t.csv -no-cv")
    assert status == 2 and "--date-order" in err and "no reading flags" in err


def test_a_test_file_is_matched_by_names_and_labels(densa):
    Path("a.csv").write_text("size,kind,y\n" + "1,u,p\n2,v,q\n3,w,p\n4,u,q\n" * 3)
    Path("same.csv").write_text("size,kind,y\n4,w,q\n1,u,p\n2,?,p\n")
    Path("other.csv").write_text("y,kind,size\nq,w,4\np,u,1\np,new,2\n")
    same, other = (densa(f"weka -t a.csv -N 9 -T {name}.csv") for name in ("same", "other"))
    assert without_times(same) == without_times(other)
    assert '"new"' in other.err


def test_predictions_can_go_to_a_file_alone(densa, shop):
    line = "weka -t shop.arff -T later.arff -N 2 -classifications"
    shown, suppressed = densa(f"{line} CSV").out, densa(f"{line} 'CSV -file p.csv -suppress'").out
    assert "inst#" not in suppressed
    assert Path("p.csv").read_text() == shown.partition("===\n\n")[2]


@pytest.mark.parametrize("flag", ["", "-h", "--help"])
def test_help_lists_the_flags(densa, flag):
    assert "-split-percentage" in densa(f"weka {flag}").out


@pytest.mark.skipif(os.name == "nt", reason="a process cannot send itself Ctrl-C there")
def test_ctrl_c_stops_every_fold(densa, shop):
    densa("weka -t shop.arff -N 1")  # Compiled before the clock starts.
    timer = threading.Timer(0.3, os.kill, [os.getpid(), signal.SIGINT])
    # A test run in the background starts with Ctrl-C ignored.
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    timer.start()
    try:
        assert densa("weka -t shop.arff -N 2000000000")[:2] == (130, "")
    finally:
        timer.cancel()
        signal.signal(signal.SIGINT, handler)


@pytest.mark.slow
def test_scikit_learn_is_never_loaded(tmp_path):
    script = """
import sys
from densa.cli.app import main
for flags in ("-t sample:wdbc -N 1 -d", "-T sample:wdbc -l"):
    try:
        main(["weka", *flags.split(), sys.argv[1]])
    except SystemExit as stop:
        assert not stop.code
assert "sklearn" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script, tmp_path / "m"], check=True)


def test_a_split_that_looks_like_a_share_is_warned_of(densa):
    result = densa("weka -t sample:wdbc -N 2 -o -split-percentage 0.7")
    assert "0.7 percent of the rows. For 70 percent, give 70." in result.err
    assert "percent" not in without_times(result)
    assert "warning" not in densa("weka -t sample:wdbc -N 2 -o -split-percentage 70").err


@pytest.mark.parametrize(
    ("typed", "path"),
    [
        (r"C:\out\p.csv", r"C:\out\p.csv"),
        (r'"\\server\my files\p.csv"', r"\\server\my files\p.csv"),
        (r"my\ file.csv", "my file.csv"),
    ],
)
def test_the_path_of_a_listing_keeps_its_backslashes(typed, path):
    assert Command(["-t", "a", "-classifications", f"CSV -file {typed}"]).listing.file == path
