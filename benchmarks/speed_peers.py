"""One whole fit of a workload by each library, from new weights to trained ones."""

import ctypes
import ctypes.util
import os
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from sklearn import neural_network
from workloads import Workload

from densa.estimators.mlp import MLPClassifier

Fit = Callable[[], Any]
# The quickest of the set-ups tried: whole vectors, and a tiny loop compiled as one kernel.
_XLA_FLAGS = (
    "--xla_cpu_prefer_vector_width=512 "
    "--xla_backend_extra_options=xla_cpu_small_while_loop_byte_threshold=65536"
)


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


def with_jax(workload: Workload, X: np.ndarray, y: np.ndarray, threads: int) -> Fit | None:
    """A whole epoch is one compiled `scan`. Its rows are loaded already, and NumPy draws their
    order, as JAX would sort. Its thread pool cannot be resized, so it runs only on one."""
    if threads != 1:
        return None
    os.environ.update(NPROC="1", XLA_FLAGS=_XLA_FLAGS)
    import jax
    import jax.numpy as jnp

    jax.config.update("jax_enable_x64", X.dtype == np.float64)
    activation = jax.nn.sigmoid if workload.classic else jax.nn.relu
    table = jnp.asarray(X), jnp.asarray(y, X.dtype)

    def loss(layers: Any, rows: Any, wanted: Any) -> Any:
        for weights, bias in layers[:-1]:
            rows = activation(rows @ weights + bias)
        logits = (rows @ layers[-1][0] + layers[-1][1])[:, 0]
        return jnp.mean(jax.nn.softplus(logits) - wanted * logits)

    def step(state: Any, batch: Any) -> tuple[Any, None]:
        layers, means, squares, steps = state
        grads = jax.grad(loss)(layers, *batch)
        if workload.classic:
            return (jax.tree.map(lambda w, g: w - 0.1 * g, layers, grads), *state[1:]), None
        means = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, means, grads)
        squares = jax.tree.map(lambda v, g: 0.999 * v + 0.001 * g * g, squares, grads)
        rate = 0.001 * jnp.sqrt(1 - 0.999**steps) / (1 - 0.9**steps)
        layers = jax.tree.map(
            lambda w, m, v: w - rate * m / (jnp.sqrt(v) + 1e-8), layers, means, squares
        )
        return (layers, means, squares, steps + 1), None

    @partial(jax.jit, donate_argnums=0)
    def epoch(state: Any, table: Any, order: Any) -> Any:
        whole = len(order) - len(order) % workload.batch
        batches = order[:whole].reshape(-1, workload.batch)
        state, _ = jax.lax.scan(step, state, [array[batches] for array in table])
        if whole < len(order):
            state, _ = step(state, [array[order[whole:]] for array in table])
        return state

    def fit() -> Any:
        random, layers = np.random.default_rng(0), []
        for sizes in pairwise([workload.columns, *workload.hidden, 1]):
            weights = random.uniform(-1, 1, sizes) * (6 / sum(sizes)) ** 0.5
            layers.append((weights.astype(X.dtype), np.zeros(sizes[1], X.dtype)))
        moments = [] if workload.classic else jax.tree.map(np.zeros_like, layers)
        state = layers, moments, moments, X.dtype.type(1)
        for _ in range(workload.epochs):
            state = epoch(state, table, random.permutation(len(X)))
        return jax.block_until_ready(state)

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


PEERS = {"sklearn": with_sklearn, "torch": with_torch, "jax": with_jax, "fann": with_fann}
