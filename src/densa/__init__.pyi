# The public names, for type checkers and for `__init__.py`, which imports each on first use.
from densa.api import compare as compare
from densa.api import evaluate as evaluate
from densa.api import explain as explain
from densa.api import forecast as forecast
from densa.api import load as load
from densa.api import read_table as read_table
from densa.api import reasons as reasons
from densa.api import save as save
from densa.api import search as search
from densa.api import to_onnx as to_onnx
from densa.api import trace as trace
from densa.errors import DensaError as DensaError
from densa.errors import DensaWarning as DensaWarning
from densa.estimators.mlp import MLPClassifier as MLPClassifier
from densa.estimators.mlp import MLPRegressor as MLPRegressor
from densa.estimators.perceptron import Perceptron as Perceptron
from densa.estimators.tabular import TabularClassifier as TabularClassifier
from densa.estimators.tabular import TabularRegressor as TabularRegressor
from densa.network.network import Network as Network
from densa.report.render import write_report as write_report

__version__: str
