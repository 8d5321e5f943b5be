"""A perceptron learns AND and OR but never XOR. One hidden layer does."""

import numpy as np

from densa import Network, Perceptron

X = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])
GATES = {"AND": [0, 0, 0, 1], "OR": [0, 1, 1, 1], "XOR": [0, 1, 1, 0]}

for gate, y in GATES.items():
    perceptron = Perceptron(epochs=100).fit(X, y)
    right = np.sum(perceptron.predict(X) == y)
    print(f"perceptron on {gate}: {right} of 4 right after {perceptron.n_epochs_} epochs")

unbiased = Perceptron(bias=False).fit(X, GATES["AND"])
print(f"with no bias on AND: {np.sum(unbiased.predict(X) == GATES['AND'])} of 4 right")

# h1 counts the ones, and h2 fires only for two of them. The output is h1 - 2 h2.
by_hand = Network([[[1, 1], [1, 1]], [[1], [-2]]], [[0, -1], [0]], "relu", output="identity")
print("two hidden units set by hand:", by_hand.forward(X)[:, 0])


def learns_xor(units, seed):
    network = Network.random([2, units, 1], activation="tanh", seed=seed)
    for _ in range(500):
        network.step(X, GATES["XOR"], learning_rate=1.0)
    return np.array_equal(network.forward(X)[:, 0] > 0.5, GATES["XOR"])


for units in (2, 4):
    solved = sum(learns_xor(units, seed) for seed in range(10))
    print(f"{units} hidden units, trained: XOR solved from {solved} of 10 random starts")
