"""One whole fit of a workload by each library, from new weights to trained ones."""

import ctypes
import ctypes.util
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np
from sklearn import neural_network
from workloads import Workload

from densa.estimators.mlp import MLPClassifier

Fit = Callable[[], Any]


def with_densa(workload: Workload, X: np.ndarray, y: np.ndarray, threads: int) -> Fit:
    return lambda: MLPClassifier(**workload.arguments()).fit(X, y)


def with_sklearn(workload: Workload, X: np.ndarray, y: np.ndarray, threads: int) -> Fit:
    return lambda: neural_network.MLPClassifier(**workload.arguments()).fit(X, y)


def with_torch(workload: Workload, X: np.ndarray, y: np.ndarray, threads: int) -> Fit:
    """A plain loop over slices of the shuffled table, with a fused optimiser."""
    import torch

    torch.set_num_threads(threads)
    inputs, targets = torch.from_numpy(X), torch.from_numpy(y.astype(X.dtype))[:, None]
    activation = torch.nn.Sigmoid if workload.classic else torch.nn.ReLU
    descent, rate = (torch.optim.SGD, 0.1) if workload.classic else (torch.optim.Adam, 0.001)

    def fit() -> None:
        layers = []
        for sizes in pairwise([workload.columns, *workload.hidden, 1]):
            layers += [torch.nn.Linear(*sizes, dtype=inputs.dtype), activation()]
        network = torch.nn.Sequential(*layers[:-1])
        optimiser = descent(network.parameters(), lr=rate, fused=True)
        for _ in range(workload.epochs):
            order = torch.randperm(len(inputs))
            batches = inputs[order].split(workload.batch), targets[order].split(workload.batch)
            for rows, wanted in zip(*batches, strict=True):
                optimiser.zero_grad()
                torch.binary_cross_entropy_with_logits(network(rows), wanted).mean().backward()
                optimiser.step()

    return fit


def with_fann(workload: Workload, X: np.ndarray, y: np.ndarray, threads: int) -> Fit | None:
    """FANN has no mini-batches, so it runs only one row at a time. Its rows are loaded already."""
    if workload.batch != 1:
        return None
    fann = _load_fann("floatfann" if X.dtype == np.float32 else "doublefann")
    sizes = [workload.columns, *workload.hidden, 1]
    targets = y.astype(X.dtype)

    @ctypes.CFUNCTYPE(None, *[ctypes.c_uint] * 3, ctypes.c_void_p, ctypes.c_void_p)
    def copy_row(row: int, columns: int, outputs: int, inputs_at: int, outputs_at: int) -> None:
        ctypes.memmove(inputs_at, X[row].ctypes.data, columns * X.itemsize)
        ctypes.memmove(outputs_at, targets[row:].ctypes.data, outputs * X.itemsize)

    table = ctypes.c_void_p(fann.fann_create_train_from_callback(*X.shape, 1, copy_row))
    incremental, sigmoid = 0, 3

    def fit() -> None:
        layers = (ctypes.c_uint * len(sizes))(*sizes)
        network = ctypes.c_void_p(fann.fann_create_standard_array(len(sizes), layers))
        fann.fann_set_training_algorithm(network, incremental)
        fann.fann_set_activation_function_hidden(network, sigmoid)
        fann.fann_set_activation_function_output(network, sigmoid)
        fann.fann_set_learning_rate(network, ctypes.c_float(0.1))
        for _ in range(workload.epochs):
            fann.fann_shuffle_train_data(table)
            fann.fann_train_epoch(network, table)
        fann.fann_destroy(network)

    return fit


def _load_fann(name: str) -> ctypes.CDLL:
    path = ctypes.util.find_library(name)
    if path is None:
        raise SystemExit("FANN is missing: install libfann-dev, or leave it out of --peers.")
    fann = ctypes.CDLL(path)
    fann.fann_create_standard_array.restype = ctypes.c_void_p
    fann.fann_create_train_from_callback.restype = ctypes.c_void_p
    return fann


PEERS = {"sklearn": with_sklearn, "torch": with_torch, "fann": with_fann}
