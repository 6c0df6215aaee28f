"""Monte Carlo over the variables' distributions.

The three analyses are one rollback of all the draws, and differ only in what a decision may know
of its draw: nothing (the simulation), some variables (EVPPI) or everything (EVPI).
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import combinations
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from branchwise.decide.batch import Batch
from branchwise.decide.compiling import compiled
from branchwise.decide.expressions import Amount, cancelled
from branchwise.decide.faults import no_such
from branchwise.decide.form import Form, uncertain
from branchwise.decide.graph import Graph, TooLargeError, unfold
from branchwise.decide.information import indifference_price
from branchwise.decide.memory import Likelihood, Memory
from branchwise.decide.problem import Problem
from branchwise.decide.rollback import TIE, Decide, Optimum, best, roll_back
from branchwise.decide.scales import Fee, Foresight, Scale, scale_for
from branchwise.decide.utility import Number, UtilityLike
from branchwise.errors import BranchwiseError, listed, notice

MOST_DRAWS, MOST_CELLS, MOST_LEARNED = 10_000_000, 200_000_000, 10
_N_PILOT_DRAWS = 16

Floats = NDArray[np.float64]
Result = TypeVar("Result")


class Simulation:
    """Values by draw: expected values, or certainty equivalents under a utility.

    `values` follows the one policy that is best over all the draws, and `options` follows that
    policy after each first choice. `value` and `option_values` are what they are worth in all.
    `choices` are the first choices that are best over all the draws, and `share_best` says in what
    share of the draws each is best.
    """

    def __init__(self, graph: Graph, draws: dict[str, Floats], seed: int) -> None:
        self.draws, self.seed = draws, seed
        self._graph, self._batch = graph, Batch(graph.form, dict(draws.items()))
        self.n_draws = self._batch.size
        self._scale = scale_for(graph, self._batch)
        self._size, self._sizes = _typical_sizes(graph, draws)
        contest, pooled = _Contest(self.n_draws), list[float]()

        def enter(worth: Amount, size: float) -> None:
            contest.enter(worth, size)
            pooled.append(self._scale.pooled(worth))

        self._worth = self._rolled(enter)
        self._baseline = self._scale.pooled(self._worth)
        self.value = self._sure(self._baseline)
        labels, sizes = list(map(str, graph.first_options)), self._sizes.get(graph.root, [])
        self.option_values = dict(zip(labels, map(self._sure, pooled), strict=True))
        overall = _Contest(1)
        for worth, size in zip(pooled, sizes, strict=True):
            overall.enter(worth, size)
        self.share_best = dict(zip(labels, contest.shares(), strict=True))
        self.choices = [o for o, share in zip(labels, overall.shares(), strict=True) if share]

    @cached_property
    def values(self) -> Floats:
        return self._by_draw(self._worth)

    @cached_property
    def options(self) -> dict[str, Floats]:
        return self.for_each_option(lambda values: values)

    def for_each_option(self, summarise: Callable[[Floats], Result]) -> dict[str, Result]:
        """Return a function of each of the `options`, without holding them all in memory."""
        results: list[Result] = []
        self._rolled(lambda worth, _: results.append(summarise(self._by_draw(worth))))
        return dict(zip(self.option_values, results, strict=True))

    def _rolled(self, visit: Callable[[Amount, float], None]) -> Amount:
        """Return the policy's worth in each draw, and show each first option's on the way."""
        graph, scale = self._graph, self._scale
        decide, gain = self._deciding(scale, np.mean), self._batch.gain(graph.start.payoff)

        def shown(options: Iterable[Amount]) -> Iterator[Amount]:
            for option, size in zip(options, self._sizes[graph.root], strict=True):
                tidy = cancelled(option, size)
                visit(scale.after(gain, tidy), size)
                yield tidy

        return roll_back(
            graph,
            scale,
            lambda i, options: decide(i, shown(options) if i == graph.root else options),
        )

    def _sure(self, worth: float) -> float:
        return self._graph.form.in_units(self._scale.equivalent(worth))

    def _by_draw(self, worth: Amount) -> Floats:
        sure = self._graph.form.sign * self._scale.equivalent(worth)
        return np.asarray(sure + np.zeros(self.n_draws))

    @cached_property
    def subjects(self) -> dict[str, list[str]]:
        """Each variable or counted event that is drawn, with the `draws` that settle it."""
        subjects: dict[str, list[str]] = {}
        for distribution in self._graph.form.distributions.values():
            subjects.setdefault(str(distribution.subject), []).extend(distribution.free_names)
        return subjects

    @cached_property
    def evpi(self) -> float:
        """The most that one should pay to learn every drawn variable before deciding."""
        return self._price(lambda _: best)

    def evppi(self, names: str | Sequence[str]) -> float:
        """Return the most that one should pay to learn these variables, and not the others.

        A Dirichlet variable or a counted event stands for all of its shares. It is an estimate by
        regression, after Strong, Oakley and Brennan (2014).
        """
        learned: dict[str, None] = {}
        for name in [names] if isinstance(names, str) else names:
            if name not in self.subjects and name not in self.draws:
                known = {**self.subjects, **self.draws}
                raise self._graph.form.place.error(no_such("drawn variable", name, known))
            learned.update(dict.fromkeys(self.subjects.get(name, [name])))
        if all(name in learned for free in self.subjects.values() for name in free):
            return self.evpi
        if not len(names) or len(learned) > MOST_LEARNED:
            raise BranchwiseError(f"EVPPI takes from 1 to {MOST_LEARNED} variables at once.")
        if not learned:
            return 0.0
        foresight = _regression([self.draws[name] for name in learned])
        return min(self._price(lambda scale: self._deciding(scale, foresight)), self.evpi)

    def _price(self, deciding: Callable[[Scale], Decide]) -> float:
        def informed(fee: Fee) -> float:
            scale = scale_for(self._graph, self._batch, fee)
            worth = scale.pooled(roll_back(self._graph, scale, deciding(scale)))
            return float(cancelled(worth, self._size))

        return indifference_price(self._scale, self._baseline, informed)

    def _deciding(self, scale: Scale, foresight: Foresight) -> Decide:
        """Choose by what can be expected, with each draw weighed by how well it fits the past."""
        likelihood = Likelihood(self._batch)

        def expect(values: Amount) -> Amount:
            return foresight(values) if np.ndim(values) else values

        def decide(index: int, options: Iterable[Amount]) -> Amount:
            state = self._graph.states[index]
            weight = likelihood(state.past)
            value: Amount = 0.0
            to_beat: Amount = -np.inf
            for option, size in zip(options, self._sizes[index], strict=True):
                foreseen = scale.foreseen(option, state, weight, expect)
                is_better = foreseen - TIE * size > to_beat
                to_beat = _either(is_better, foreseen + TIE * size, to_beat)
                if not scale.is_additive:
                    # An undefined utility must be reported, not quietly passed over.
                    is_better = (is_better | np.isnan(option)) & ~np.isnan(value)
                value = _either(is_better, option, value)
            return value

        return decide


def _either(is_first: Amount, first: Amount, second: Amount) -> Amount:
    if np.ndim(is_first):
        return np.where(is_first, first, second)
    return first if is_first else second


def _typical_sizes(graph: Graph, draws: dict[str, Floats]) -> tuple[float, dict[int, list[float]]]:
    """Return how large the sums behind the value and each option are, and so their errors."""
    few = Batch(graph.form, {name: values[:_N_PILOT_DRAWS] for name, values in draws.items()})
    size, by_state, _ = Optimum(graph, few).rounding
    typical = {state: [float(np.mean(s)) for s in sizes] for state, sizes in by_state.items()}
    return float(np.mean(size)), typical


class _Contest:
    """Which options are best in each draw. They enter one at a time, and leave a bit a draw."""

    def __init__(self, n_draws: int) -> None:
        self._top, self._size = np.full(n_draws, -np.inf), np.zeros(n_draws)
        self._leader = np.zeros(n_draws, np.int32)
        self._was_level: list[NDArray[np.uint8]] = []

    def enter(self, worth: Amount, size: float) -> None:
        lead, slack = worth - self._top, TIE * (size + self._size + np.abs(worth))
        is_ahead = lead > slack
        np.copyto(self._top, worth, where=is_ahead)
        self._size[is_ahead], self._leader[is_ahead] = size, len(self._was_level)
        self._was_level.append(np.packbits(lead >= -slack))

    def shares(self) -> list[float]:
        """Return the share of the draws that each wins. Those that tie split the draw."""

        def wins() -> Iterator[Amount]:
            for index, bits in enumerate(self._was_level):
                yield np.unpackbits(bits, count=len(self._top)) & (self._leader <= index)

        n_winners = sum(wins(), np.zeros(len(self._top)))
        return [float(np.mean(won / n_winners)) for won in wins()]


def simulate(
    problem: Problem,
    n_draws: int = 10_000,
    *,
    seed: int = 0,
    utility: UtilityLike | None = None,
    wealth: Number | None = None,
) -> Simulation:
    """Draw each variable that has a distribution, and return how the choices fare.

    >>> import branchwise as bw
    >>> list(bw.decide.simulate(bw.decide.load("example:oil")).share_best)
    ['No survey', 'Survey']
    """
    form = compiled(problem, utility, wealth)
    _check(form, n_draws, seed)
    try:
        graph = unfold(form, Memory(form, form.drawn))
    except TooLargeError:
        graph = unfold(form)
        notice(
            "There are too many pasts to tell apart, so a shared decision does not use what"
            " earlier outcomes reveal about the variables. A policy that did might be worth more."
        )
    draws = {
        name: values
        for distribution in form.distributions.values()
        for name, values in distribution.draws(n_draws, seed).items()
    }
    for name, values in draws.items():
        if not np.isfinite(values).all():
            raise form.variables[name].place.error("its draws are more than a number can hold.")
    return Simulation(graph, draws, seed)


def _check(form: Form, n_draws: int, seed: int) -> None:
    if not form.distributions:
        raise form.place.error(
            "no variable has a distribution, so there is nothing to draw."
            ' Write one as {value: 10, distribution: "triangular(5, 10, 20)"}.'
        )
    most = min(MOST_DRAWS, MOST_CELLS // len(form.variables))
    if not isinstance(n_draws, int | np.integer) or not 2 <= n_draws <= most:
        raise BranchwiseError(f"The number of draws is from 2 to {most:,} here, not {n_draws!r}.")
    if not isinstance(seed, int | np.integer) or seed < 0:
        raise BranchwiseError(f"A seed is a whole number from 0 up, not {seed!r}.")
    if form.is_risk_neutral:
        return
    if drawn := uncertain(form.variables, form.drawn) & (
        form.utility.names() | form.wealth.expression.names
    ):
        raise form.utility_place.error(
            f"it uses {listed(sorted(drawn))}, which is drawn, and utilities on different scales"
            " cannot be averaged. Sweep it instead."
        )


def _regression(columns: list[Floats]) -> Foresight:
    """Return the least-squares fit on bent lines in each column, and on their pairs' products."""
    n_draws = len(columns[0])
    n_pieces = int(np.clip(n_draws ** (1 / 3) / (1 + len(columns)), 1, 12))
    terms = [np.ones(n_draws)]
    for column in columns:
        terms += _hinges(column, n_pieces)
    for pair in combinations(columns, 2):
        left, right = (_hinges(c, min(n_pieces, 3) if len(columns) < 4 else 1) for c in pair)
        terms += [a * b for a in left for b in right]
    basis = np.array(terms)
    inverse = np.linalg.pinv(basis @ basis.T, 1e-12, hermitian=True)
    return lambda values: inverse @ (basis @ values) @ basis


def _hinges(column: Floats, n_pieces: int) -> list[Floats]:
    knots = np.unique(np.quantile(column, np.arange(n_pieces) / n_pieces))
    hinges = [np.maximum(column - knot, 0) for knot in knots]
    return [(hinge - hinge.mean()) / spread for hinge in hinges if (spread := hinge.std())]
