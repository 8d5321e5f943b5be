"""densa weka"""

from typer import Context

from densa.cli.progress import telling_of_compiling

# Typer hands over every word as typed: Weka's flags, such as -no-cv, are not in its style.
AS_TYPED = {"ignore_unknown_options": True, "allow_extra_args": True, "help_option_names": []}

_ASKS_FOR_HELP = {"-h", "-help", "--help", "-synopsis", "-info"}
_HELP = """\
Usage: densa weka -t DATA [flags]

Run a command line of Weka's MultilayerPerceptron, with the same results and printout.

Data and testing
  -t DATA               The training table: ARFF, or any other that densa reads.
  -T DATA               A test table, instead of cross-validation.
  -c N                  The target's position, or first or last (last).
  -x N                  Folds of cross-validation (10).
  -no-cv                No cross-validation and no split.
  -split-percentage P   Train on P percent of the rows, and test on the rest.
  -preserve-order       Split without shuffling.
  -s N                  The seed of the folds or the split (1).
  -d FILE               Save the model, as densa's model file.
  -l FILE               Load a model instead of training one; needs -T.

Training
  -L RATE               The learning rate, above 0 and at most 1 (0.3).
  -M SHARE              Momentum, from 0 to 1 (0.2).
  -N N                  Epochs (500).
  -V PERCENT            Rows held out to stop early, from 0 to 99 (0).
  -E N                  Times that their error may fail to fall (20).
  -S N                  The seed of the weights and the row order (0).
  -H LIST               Hidden layers, such as 8,4; 0 is none. Letters: i inputs,
                        o outputs, t their sum, a half of it (a).
  -B                    Feed labels as numbers, not as indicators.
  -C                    Do not scale a numeric target.
  -I                    Do not scale the inputs.
  -R                    Fail on divergence, rather than restart at half the rate.
  -D                    Divide the rate by the epoch's number.

Output
  -o                    Leave out the weights.
  -v                    Leave out the statistics on the training data.
  -do-not-output-per-class-statistics
  -p RANGE              Only predictions, with attributes such as 1,3-5; 0 is none.
  -distribution         With -p, every class's probability.
  -classifications "PlainText|CSV [-p RANGE] [-distribution] [-decimals N]
                    [-use-tab] [-file FILE] [-suppress]"
"""


def weka(context: Context) -> None:
    """Run a command line of Weka's MultilayerPerceptron."""
    if not context.args or _ASKS_FOR_HELP.intersection(context.args):
        print(_HELP, end="")
        return
    from densa.weka.options import Command
    from densa.weka.run import run

    with telling_of_compiling():
        print(run(Command(context.args)), end="", flush=True)
