"""Train on wdbc with the NumPy `Network` alone: split, scale, descend and stop early."""

from copy import deepcopy

import numpy as np

from densa import Network, read_table

LEARNING_RATE, BATCH_SIZE, MAX_EPOCHS, PATIENCE = 0.1, 16, 500, 10

table = read_table("sample:wdbc")
X = table.drop("diagnosis").to_numpy()
y = (table["diagnosis"] == "M").to_numpy()

random = np.random.default_rng(0)
test, validation, training = np.split(random.permutation(len(y)), [171, 251])
# Statistics of the training rows alone, or the test rows would leak in.
X = (X - X[training].mean(axis=0)) / X[training].std(axis=0)

network = Network.random([30, 15, 1], activation="sigmoid", seed=0)
best, best_loss, best_epoch = network, np.inf, 0

for epoch in range(1, MAX_EPOCHS + 1):
    order = random.permutation(training)
    for start in range(0, len(order), BATCH_SIZE):
        batch = order[start : start + BATCH_SIZE]
        network.step(X[batch], y[batch], LEARNING_RATE)

    loss = network.loss(X[validation], y[validation])
    if loss < best_loss:
        best, best_loss, best_epoch = deepcopy(network), loss, epoch
    elif epoch - best_epoch >= PATIENCE:
        break

called_malignant = best.forward(X[test])[:, 0] >= 0.5
print(f"stopped after epoch {epoch}; kept epoch {best_epoch}, validation loss {best_loss:.4f}")
print(f"test accuracy {np.mean(called_malignant == y[test]):.2%} on {len(test)} rows")
print(f"malignant called benign: {np.sum(y[test] & ~called_malignant)} of {y[test].sum()}")
