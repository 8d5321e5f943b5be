"""What a network's hidden layers make of some rows."""

from densa.engine.rows import Rows
from densa.engine.workspace import outputs_of
from densa.errors import DensaError
from densa.network.activations import Array
from densa.network.layers import Dense
from densa.network.network import Network


def hidden_layers(network: Network) -> list[Dense]:
    """An embedding is not one of them: it prepares the inputs."""
    return [layer for layer in network.layers[:-1] if isinstance(layer, Dense)]


def hidden_outputs(network: Network, rows: Rows) -> list[Array]:
    """(rows, units) for each hidden layer."""
    front = [layer for layer in network.layers if not isinstance(layer, Dense)]
    outputs = []
    for layer in hidden_layers(network):
        outputs.append(outputs_of([*front, layer], rows))
        front, rows = [], Rows(outputs[-1])
    return outputs


def member_of(members: tuple[Network, ...], member: int) -> Network:
    if member not in range(len(members)):
        raise DensaError(f"member must be from 0 to {len(members) - 1}, not {member!r}.")
    return members[int(member)]
