"""One forward and one backward pass in plain arithmetic, checked against `Network`."""

import numpy as np

from densa import Network

W1, b1 = np.array([[1.2, -0.8], [-1.0, 1.5]]), np.array([-0.2, 0.1])  # a column per unit
W2, b2 = np.array([[1.1], [-1.3]]), np.array([-0.4])
x, label = np.array([1.0, -0.5]), 1


def show(name, values):
    print(f"{name:<26}", *(f"{value:z8.4f}" for value in np.ravel(values)))


z = x @ W1 + b1
hidden = np.maximum(z, 0)
logit = hidden @ W2 + b2
probability = 1 / (1 + np.exp(-logit))
loss = -np.log(probability)
show("hidden pre-activations", z)
show("hidden activations", hidden)
show("logit", logit)
show("probability", probability)
show("log-loss", loss)

output_delta = probability - label
hidden_delta = (W2 @ output_delta) * (z > 0)  # ReLU's derivative is 1 where z > 0, else 0.
show("gradient of output bias", output_delta)
show("gradient of output weights", hidden * output_delta)
show("gradient of hidden biases", hidden_delta)
show("gradient of h1's weights", x * hidden_delta[0])
show("gradient of h2's weights", x * hidden_delta[1])

network = Network([W1, W2], [b1, b2], activation="relu", output="sigmoid")
first, second = network.gradients(x, [label])
assert np.allclose(network.forward(x), probability)
assert np.allclose(first.weights, np.outer(x, hidden_delta))
assert np.allclose(second.weights, np.outer(hidden, output_delta))

network.step(x, [label], learning_rate=0.1)
show("log-loss after one step", network.loss(x, [label]))
