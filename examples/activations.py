"""Plot each hidden activation beside its derivative, as activations.png."""

import numpy as np
from matplotlib.figure import Figure

from densa import Network

inputs = np.linspace(-4, 4, 401)
figure = Figure((10, 2.4), layout="constrained")
names = ["sigmoid", "tanh", "relu", "silu", "identity"]

for axes, name in zip(figure.subplots(1, len(names), sharey=True), names, strict=True):
    # One hidden unit between two weights of 1, so the output is the activation itself.
    unit = Network([[[1]], [[1]]], [[0], [0]], activation=name, output="identity")
    values = unit.forward(inputs[:, None])[:, 0]
    # With an error of 1, the gradient of the unit's bias is the derivative.
    pairs = zip(inputs, values, strict=True)
    derivatives = [unit.gradients([z], [a - 1])[0].bias[0] for z, a in pairs]
    axes.plot(inputs, values, color="#0072b2", label="value")
    axes.plot(inputs, derivatives, "--", color="#d55e00", label="derivative")
    axes.set(title=name, xlabel="pre-activation", ylim=(-1.3, 2.2))
    axes.grid(alpha=0.3)

figure.axes[0].legend(loc="upper left")
figure.savefig("activations.png", dpi=90)
