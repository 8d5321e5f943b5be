"""A small network typed as JSON, whose keys are the arguments of `Network`."""

import json
from inspect import signature

from densa.errors import DensaError
from densa.network.network import Network

_EXAMPLE = '{"weights": [[[1.5], [-2]]], "biases": [[0.5]]}'


def network_from_json(text: str | bytes, source: str) -> Network:
    try:
        given = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise DensaError(f"{source} is not JSON ({error}). A network is like {_EXAMPLE}.") from None
    if not isinstance(given, dict) or not all(
        isinstance(given.get(key), list) for key in ("weights", "biases")
    ):
        raise DensaError(f"{source} needs a list of weights and of biases, like {_EXAMPLE}.")
    keys = list(signature(Network).parameters)
    for key in given:
        if key not in keys:
            raise DensaError(f'{source} has the key "{key}", but the keys are {", ".join(keys)}.')
    return Network(**given)
