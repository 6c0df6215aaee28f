"""Rolling a problem back from its ends, for a whole batch of settings at once."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import cached_property, reduce
from typing import NamedTuple

import numpy as np

from branchwise.decide.batch import Batch
from branchwise.decide.expressions import Amount
from branchwise.decide.graph import Edge, Graph, State
from branchwise.decide.scales import Scale, Sizes, scale_for

# Options tie when they differ by less than this share of the numbers that they were summed from.
TIE = 1e-13

Decide = Callable[[int, Sequence[Amount]], Amount]  # From a state and its options to its value.


class Rolled(NamedTuple):
    value: Amount
    first_options: list[Amount]  # The value of each option, if the root is a decision.
    values: dict[int, Amount]  # By state, if they were kept.


def best(state: int, options: Sequence[Amount]) -> Amount:
    return reduce(np.maximum, options)


def picked(options: Sequence[Amount], pick: Amount) -> Amount:
    """Return the option that is picked: one throughout, or one for each setting."""
    if np.ndim(pick) == 0:
        return options[pick]
    result = options[0]
    for index, option in enumerate(options[1:], 1):
        result = np.where(pick == index, option, result)
    return result


def odds_of(state: State, batch: Batch) -> list[Amount]:
    """Return the probability of each branch of a chance state."""
    odds = batch.odds(state.odds)
    return [odds[edge.outcome] for edge in state.edges]


def roll_back(graph: Graph, scale: Scale, decide: Decide = best, keep: bool = False) -> Rolled:
    """Value every state. Unless `keep` is set, a value is dropped once nothing needs it."""
    batch, options = scale.batch, list[Amount]()
    values: dict[int, Amount] = {}
    n_waiting = Counter(graph.n_ways_in)

    def through(edge: Edge) -> Amount:
        n_waiting[edge.state] -= 1
        is_needed = keep or n_waiting[edge.state]
        value = values[edge.state] if is_needed else values.pop(edge.state)
        return scale.after(batch.gain(edge.payoff), value)

    with np.errstate(over="ignore", invalid="ignore"):
        for index, state in enumerate(graph.states):
            options = []
            if state.site.kind == "decision":
                options = list(map(through, state.edges))
                values[index] = decide(index, options)
            elif state.edges:
                values[index] = scale.average(odds_of(state, batch), map(through, state.edges))
            else:
                values[index] = scale.at_end(state)
        gain = batch.gain(graph.start.payoff)
        value = scale.after(gain, values[graph.root])
    scale.check(value)
    return Rolled(value, [scale.after(gain, option) for option in options], values)


class Optimum:
    """The best choices at every decision, for each setting of a batch."""

    def __init__(self, graph: Graph, batch: Batch) -> None:
        self.graph, self.batch, self.scale = graph, batch, scale_for(graph, batch)
        self.options: dict[int, Sequence[Amount]] = {}

        def decide(state: int, options: Sequence[Amount]) -> Amount:
            self.options[state] = options
            return best(state, options)

        self.value, self.first_options, self.values = roll_back(graph, self.scale, decide, True)

    @cached_property
    def ties(self) -> dict[int, Amount]:
        """For each decision, whether each option is among the best: (n_options, ...) booleans."""
        ties: dict[int, Amount] = {}

        def decide(state: int, sizes: Sequence[Amount]) -> Amount:
            stacked = np.array(np.broadcast_arrays(*self.options[state], *sizes))
            options, top = stacked[: len(sizes)], self.values[state]
            size = picked(sizes, options.argmax(axis=0))
            ties[state] = ~(top - options > TIE * (stacked[len(sizes) :] + size + np.abs(top)))
            return size

        roll_back(self.graph, Sizes(self.scale), decide)
        return ties

    @cached_property
    def picks(self) -> dict[int, Amount]:
        """For each decision, the option taken: of those that tie, the first as written."""
        return {state: is_best.argmax(axis=0) for state, is_best in self.ties.items()}

    @cached_property
    def is_reached(self) -> dict[int, Amount]:
        """For each state, whether the policy can lead there."""
        reached: dict[int, Amount] = {self.graph.root: np.True_}
        for index, state in self.graph.downwards():
            if state.site.kind == "chance":
                taken = [p > 0 for p in odds_of(state, self.batch)]
            else:
                taken = [self.picks[index] == option for option in range(len(state.edges))]
            for edge, is_taken in zip(state.edges, taken, strict=True):
                reached[edge.state] = reached.get(edge.state, False) | (reached[index] & is_taken)
        return reached

    def in_units(self, value: Amount) -> Amount:
        """Return a value as a sure payoff or cost, with one for each setting."""
        sure = self.scale.equivalent(np.broadcast_to(value, self.batch.size))
        return self.graph.form.sign * sure + 0.0
