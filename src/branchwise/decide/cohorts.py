"""Following a Markov cohort through its cycles, for a whole batch of settings at once."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from itertools import repeat
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from branchwise.decide.batch import LARGEST_PAYOFF, Batch
from branchwise.decide.expressions import Amount, is_in_table
from branchwise.decide.form import Row, Term, uncertain

MOST_CYCLES, MOST_STEPS = 20_000, 10_000_000
MOST_HELD, MOST_WORK = 100_000_000, 20_000_000_000  # Moves, and steps, times the settings.
CYCLE, TIME = "cycle", "time"
# The weights of the counts at the start and end of a cycle. Simpson's swap in an even one.
COUNTS = {
    "start": (1.0, 0.0),
    "end": (0.0, 1.0),
    "half-cycle": (0.5, 0.5),
    "simpson": (1 / 3, 2 / 3),
}
MOMENTS = {"start": 0.0, "middle": 0.5, "end": 1.0}
_CELLS_AT_ONCE, _CELLS_IN_ALL = 200_000, 4_000_000  # For one amount, and for all the moves.
_SLACK = 1e-9  # So that 2.1 / 0.3 cycles are 7.


class Moves(NamedTuple):
    """Where the members of a state go."""

    row: Row
    targets: tuple[int, ...]  # With rates there is one more than the row has: the state itself.
    are_rates: bool = False


class Reward(NamedTuple):
    """An amount of a criterion, for time in a state or else for a move from it."""

    criterion: int
    state: int
    move: int | None  # Its position among the state's targets.
    term: Term


class Chain(NamedTuple):
    """A Markov model, parsed."""

    name: str
    states: tuple[str, ...]
    start: Moves
    moves: Sequence[Moves]  # By state.
    rewards: Sequence[Reward]
    n_cycles: Term
    length: Term
    discounts: Sequence[Term]  # By criterion.
    counting: str | Term
    discount_at: float | None

    def settings(self) -> list[Term]:
        """Return the terms that hold for all the cycles."""
        return [self.n_cycles, self.length, *self.discounts, *filter(None, self.start.row.terms)]

    def dynamics(self) -> list[Term]:
        """Return all the terms but the rewards."""
        odds = (term for moves in self.moves for term in moves.row.terms if term)
        return [
            *self.settings(),
            *odds,
            *([] if isinstance(self.counting, str) else [self.counting]),
        ]


class Trace(NamedTuple):
    model: str
    shares: dict[str, NDArray[np.float64]]  # Of the cohort in each state, from cycle 0.
    totals: dict[str, float]  # Discounted, by criterion; or one "total".


@dataclass(frozen=True, eq=False)
class CohortRun:
    """A model with one branch's parameters."""

    label: str
    chain: Chain
    parameters: Mapping[str, Term]  # Each after those that it uses.
    names: tuple[str, ...]  # The variables that hold its totals, by criterion.
    lookups: Mapping[str, tuple[Term, float]]  # Of parameters that are tables: `by`, the least key.

    @cached_property
    def varying(self) -> set[str]:
        """The names whose values change from cycle to cycle."""
        return uncertain(self.parameters, (CYCLE, TIME))

    def inputs(self) -> frozenset[str]:
        """Return the problem's variables that it uses."""
        chain = self.chain
        terms = [*self.parameters.values(), *chain.dynamics(), *(r.term for r in chain.rewards)]
        return _names(terms) - {CYCLE, TIME, *self.parameters}

    def degree(self, degrees: Mapping[str, float]) -> float:
        """Return the degree of its totals, as `Expression.degree` does."""
        known = {**degrees, CYCLE: 0, TIME: 0}
        for name, term in self.parameters.items():
            known[name] = term.expression.degree(known)
        if any(term.expression.degree(known) for term in self.chain.dynamics()):
            return math.inf
        return max((r.term.expression.degree(known) for r in self.chain.rewards), default=0)

    def trace(self, batch: Batch) -> Trace:
        rows: list[list[Amount]] = []
        totals = map(float, self.totals(batch, rows).values())
        criteria = [str(weight.criterion) for weight in batch.form.weights] or ["total"]
        shares = dict(zip(map(str, self.chain.states), np.array(rows).T, strict=True))
        return Trace(str(self.chain.name), shares, dict(zip(criteria, totals, strict=True)))

    def totals(self, batch: Batch, trace: list[list[Amount]] | None = None) -> dict[str, Amount]:
        """Return the discounted totals. `trace` gets the share in each state, from cycle 0."""
        with np.errstate(all="ignore"):
            totals = _Follower(self, batch).totals(trace)
        if not all(np.all(np.abs(total) <= LARGEST_PAYOFF) for total in totals):
            raise self.chain.n_cycles.place.error(f"its total is past {LARGEST_PAYOFF:g}.")
        return dict(zip(self.names, totals, strict=True))


class _Follower:
    def __init__(self, run: CohortRun, batch: Batch) -> None:
        self._run, self._chain = run, run.chain
        self._fixed = self._with_parameters(batch.having({}), False)
        self._n_cycles = self._setting(
            run.chain.n_cycles,
            lambda n: (n >= 0) & (n <= MOST_CYCLES),
            f"there are from 0 to {MOST_CYCLES:,} cycles",
        )
        if run.chain.counting == "simpson":
            needs = "Simpson's rule needs an even number of cycles"
            self._setting(run.chain.n_cycles, lambda n: (n + _SLACK) % 2 < 2 * _SLACK, needs)
        self._length = self._setting(run.chain.length, lambda t: t > 0, "a length is above 0")
        self._cycles = range(1, math.ceil(np.max(self._n_cycles) - _SLACK) + 1)
        n_moves = sum(len(moves.targets) for moves in run.chain.moves)
        if (n_steps := len(self._cycles) * n_moves) > MOST_STEPS:
            message = f"its moves times its cycles are past the limit of {MOST_STEPS:,}."
            raise run.chain.n_cycles.place.error(message)
        if batch.size > (most := min(MOST_HELD // n_moves, MOST_WORK // max(n_steps, 1))):
            message = f"it is too large for more than {most:,} draws or settings."
            raise run.chain.n_cycles.place.error(message)
        self._stride = max(1, min(_CELLS_AT_ONCE, _CELLS_IN_ALL // n_moves) // batch.size)
        # All that varies moves through the cycles in step, so one stretch of them is enough.
        self._stretch = lru_cache(maxsize=2)(self._cycles_from)

    def totals(self, trace: list[list[Amount]] | None) -> list[Amount]:
        chain = self._chain
        shares: list[Amount] = [0.0] * len(chain.states)
        start = self._fixed.probabilities(chain.start.row)
        for state, share in zip(chain.start.targets, start, strict=True):
            shares[state] = share
        # Criteria that are discounted alike share their sums.
        rates = {term.expression.steps: term for term in chain.discounts}
        kinds = [list(rates).index(term.expression.steps) for term in chain.discounts]
        growths = [
            1 + self._setting(term, lambda rate: rate > -1, "a discount rate is above -100%")
            for term in rates.values()
        ]
        steady = [r for r in chain.rewards if not r.term.expression.names & self._run.varying]
        varied = [r for r in chain.rewards if r.term.expression.names & self._run.varying]
        exposures = dict.fromkeys(
            ((kinds[r.criterion], r.state, r.move) for r in chain.rewards), 0.0
        )
        totals: list[Amount] = [0.0] * len(chain.discounts)
        odds = zip(
            *(self._each(m.row.names, partial(self._odds, m)) for m in chain.moves), strict=False
        )
        amounts = self._each(
            _names(r.term for r in varied), lambda b: [b.value(r.term) for r in varied]
        )
        for cycle, rows, weights, values in zip(
            self._cycles, odds, self._weights(), amounts, strict=False
        ):
            if trace is not None:
                trace.append(shares)
            before, shares = shares, _moved(shares, chain.moves, rows)
            factors = [self._factors(cycle, growth, weights) for growth in growths]
            now: dict[tuple[int, int, int | None], Amount] = {}
            for key in exposures:
                kind, state, move = key
                at_start, at_end, on_move = factors[kind]
                if move is None:
                    now[key] = _weighed(at_start, before[state], at_end, shares[state])
                else:
                    now[key] = on_move * before[state] * rows[state][move]
                exposures[key] = exposures[key] + now[key]
            for (criterion, state, move, _), value in zip(varied, values, strict=True):
                totals[criterion] = totals[criterion] + value * now[kinds[criterion], state, move]
        if trace is not None:
            trace.append(shares)
        for criterion, state, move, term in steady:
            exposure = exposures[kinds[criterion], state, move]
            totals[criterion] = totals[criterion] + self._fixed.value(term) * exposure
        return totals

    def _factors(self, cycle: int, growth: Amount, weights: Sequence[Amount]) -> list[Amount]:
        """Return what a member counts for at the start of a cycle, at its end, and on moving."""
        moment, part = self._chain.discount_at, self._n_cycles - cycle + 1
        # A sweep may pass through a number of cycles that is not whole.
        part = min(part, 1.0) if isinstance(part, float) else np.clip(part, 0.0, 1.0)
        early, late = (
            part
            * np.power(growth, -self._length * (cycle - 1 + (at if moment is None else moment)))
            for at in (0, 1)
        )
        return [self._length * weights[0] * early, self._length * weights[1] * late, late]

    def _weights(self) -> Iterator[Sequence[Amount]]:
        """Yield the weights of the counts at the start and at the end of each cycle."""
        count = self._chain.counting
        if isinstance(count, str):
            step = -1 if count == "simpson" else 1
            return (COUNTS[count][:: 1 if cycle % 2 else step] for cycle in self._cycles)

        def halves(batch: Batch) -> list[Amount]:
            """A count between two cycles belongs half to each, as far as the later one is run."""
            cycle = batch.variables[CYCLE]
            before = self._fixed.having({CYCLE: cycle - 1}).value(count)
            return [
                np.where(cycle == 1, 1.0, 0.5) * before,
                (1 - np.clip(self._n_cycles - cycle, 0.0, 1.0) / 2) * batch.value(count),
            ]

        return self._each([CYCLE], halves)

    def _odds(self, moves: Moves, batch: Batch) -> list[Amount]:
        if not moves.are_rates:
            return batch.probabilities(moves.row)
        rates = [
            _checked(batch, term, lambda rate: rate >= 0, "a rate is 0 or more")
            for term in filter(None, moves.row.terms)
        ]
        hazard = sum(rates)
        leaving = -np.expm1(-hazard * self._length)
        share = leaving / (hazard + (hazard == 0))
        return [*(rate * share for rate in rates), 1 - leaving]

    def _each(
        self, names: Iterable[str], work: Callable[[Batch], list[Amount]]
    ) -> Iterator[Sequence[Amount]]:
        """Yield some amounts for each cycle. They are worked out for many cycles at once."""
        if self._run.varying.isdisjoint(names):
            yield from repeat(work(self._fixed))
        for first in self._cycles[:: self._stride]:
            n_cycles = len(self._cycles[first - 1 :][: self._stride])
            columns = [
                [x] * n_cycles if np.ndim(x) < 2 else x[:, 0].tolist() if x.shape[1] == 1 else x
                for x in work(self._stretch(first))
            ]
            yield from zip(*columns, strict=True)

    def _cycles_from(self, first: int) -> Batch:
        cycles = np.array(self._cycles[first - 1 :][: self._stride], np.float64)[:, None]
        clock = {CYCLE: cycles, TIME: (cycles - 1) * self._length}
        return self._with_parameters(self._fixed.having(clock), True)

    def _with_parameters(self, batch: Batch, are_varying: bool) -> Batch:
        for name, term in self._run.parameters.items():
            if (name in self._run.varying) == are_varying:
                if name in self._run.lookups:
                    by, least = self._run.lookups[name]
                    needs = f"its table starts at {least:g}, so by is that or more"
                    _checked(batch, by, partial(is_in_table, least), needs)
                batch.variables[name] = batch.value(term)
        return batch

    def _setting(self, term: Term, allows: Callable[[Amount], Amount], needs: str) -> Amount:
        return _checked(self._fixed, term, allows, needs)


def _checked(batch: Batch, term: Term, allows: Callable[[Amount], Amount], needs: str) -> Amount:
    value = batch.value(term)
    if not np.all(is_good := allows(value)):
        is_bad = np.logical_not(is_good)
        raise batch.error(
            term.place, f"{needs}, but this is not{{}}.", is_bad, term.expression.names
        )
    return value


def _names(terms: Iterable[Term]) -> frozenset[str]:
    return frozenset().union(*(term.expression.names for term in terms))


def _moved(
    shares: Sequence[Amount], moves: Sequence[Moves], rows: Sequence[Sequence[Amount]]
) -> list[Amount]:
    arrived: list[Amount] = [None] * len(shares)  # Each state leads to itself, so none stays None.
    for share, (_, targets, _), odds in zip(shares, moves, rows, strict=True):
        for target, p in zip(targets, odds, strict=True):
            if arrived[target] is None:
                arrived[target] = share * p
            else:
                arrived[target] += share * p
    return arrived


def _weighed(a: Amount, x: Amount, b: Amount, y: Amount) -> Amount:
    if isinstance(a, float) and a == 0:
        return b * y
    return a * x if isinstance(b, float) and b == 0 else a * x + b * y
