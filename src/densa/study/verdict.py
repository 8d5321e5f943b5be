"""What a comparison comes to, in words."""

from collections.abc import Sequence
from typing import Protocol

from densa.study.rivals import LINEAR, TRIVIAL

NETWORK = "densa"
SIGNIFICANT = 0.05


class Standing(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def mean(self) -> float: ...

    @property
    def p_value(self) -> float: ...


def verdict_on(ranked: Sequence[Standing], task: str) -> str:
    """The network against the trivial guess, then the linear model, then its best rival."""
    names = [model.name for model in ranked]
    network = ranked[names.index(NETWORK)]
    rivals = {model.name: model for model in ranked if model is not network}
    ahead = names[: names.index(NETWORK)]
    better = [name for name in ahead if rivals[name].p_value < SIGNIFICANT]
    level = [name for name in rivals if rivals[name].p_value >= SIGNIFICANT]
    linear = LINEAR[task]

    def figures(name: str) -> str:
        theirs, ours, p = rivals[name].mean, network.mean, rivals[name].p_value
        scores = f"{theirs:.2%} against the network's {ours:.2%}"
        if task == "regression":
            scores = f"RMSE {theirs:.4g} against the network's {ours:.4g}"
        return f"({scores}, {'p < 0.001' if p < 0.001 else f'p = {p:.2g}'})"

    beaten = f" {_capital(better[0])} beats it {figures(better[0])}." if better else ""
    if TRIVIAL in better + level:
        lead = f"The network is not shown to beat a trivial guess {figures(TRIVIAL)}."
        return lead + (beaten if better[:1] != [TRIVIAL] else "")
    if linear in better:
        return f"{_capital(linear)} beats the network {figures(linear)}: use the simpler model."
    if linear in level:
        lead = f"{_capital(linear)} is as good as the network, as far as these folds can tell"
        if better:
            return f"{lead} {figures(linear)}, and {better[0]} is better {figures(better[0])}."
        return f"{lead} {figures(linear)}: use the simpler model."
    simplest = linear if linear in rivals else TRIVIAL
    if better:
        return f"The network beats {simplest}, but {better[0]} is better {figures(better[0])}."
    if level:
        return (
            f"The network earns its place: it beats {simplest} {figures(simplest)}, though "
            f"{level[0]} is as good {figures(level[0])}."
        )
    best = next(iter(rivals))
    return f"The network earns its place: it beats every rival, even {best} {figures(best)}."


def _capital(words: str) -> str:
    return words[0].upper() + words[1:]
