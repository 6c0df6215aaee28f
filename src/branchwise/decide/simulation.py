"""Monte Carlo over the variables' distributions.

The three analyses are one rollback of all the draws, and differ only in what a decision may know
of its draw: nothing (the simulation), some variables (EVPPI) or everything (EVPI).
"""

from collections.abc import Callable, Sequence
from functools import cached_property, reduce
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from branchwise.decide.batch import Batch
from branchwise.decide.compiling import compiled
from branchwise.decide.expressions import Amount
from branchwise.decide.faults import no_such
from branchwise.decide.form import Form, uncertain
from branchwise.decide.graph import Graph, TooLargeError, unfold
from branchwise.decide.information import indifference_price
from branchwise.decide.memory import Likelihood, Memory
from branchwise.decide.problem import Problem
from branchwise.decide.rollback import TIE, Decide, best, picked, roll_back
from branchwise.decide.scales import Fee, Scale, scale_for
from branchwise.decide.utility import Number, UtilityLike
from branchwise.errors import BranchwiseError, listed, notice

MOST_DRAWS, MOST_CELLS, MOST_LEARNED = 10_000_000, 200_000_000, 10

Floats = NDArray[np.float64]
Foresight = Callable[[Floats], Amount]  # From a number for each draw to what can be expected of it.


class Simulation:
    """Values by draw: expected values, or certainty equivalents under a utility.

    `values` follows the one policy that is best over all the draws, and `options` follows that
    policy after each first choice. `value` and `option_values` are what they are worth in all.
    """

    def __init__(self, graph: Graph, draws: dict[str, Floats], seed: int) -> None:
        form = graph.form
        self.draws, self.seed = draws, seed
        self._graph, self._batch = graph, Batch(form, dict(draws.items()))
        self.n_draws = self._batch.size
        scale = self._scale = scale_for(graph, self._batch)
        rolled = roll_back(graph, scale, self._deciding(scale, np.mean))
        self._baseline = scale.pooled(rolled.value)
        self.value, self.values = self._in_units(rolled.value)
        self.option_values: dict[str, float] = {}
        self.options: dict[str, Floats] = {}
        for label in map(str, graph.first_options):
            worth = rolled.first_options.pop(0)  # With many options, two copies would not fit.
            self.option_values[label], self.options[label] = self._in_units(worth)

    def _in_units(self, worth: Amount) -> tuple[float, Floats]:
        form, scale = self._graph.form, self._scale
        by_draw = form.sign * scale.equivalent(worth) + np.zeros(self.n_draws)
        return form.in_units(scale.equivalent(scale.pooled(worth))), by_draw

    @property
    def choices(self) -> list[str]:
        """The first choices that are best over all the draws."""
        slack = TIE * np.abs(self.values).mean()
        return [o for o, value in self.option_values.items() if abs(value - self.value) <= slack]

    @cached_property
    def share_best(self) -> dict[str, float]:
        """In what share of the draws each first choice is best. Those that tie split the draw."""
        if not self.options:
            return {}
        top = reduce(np.maximum if self._graph.form.sign > 0 else np.minimum, self.options.values())
        is_best = [np.abs(top - values) <= TIE * np.abs(top) for values in self.options.values()]
        n_best = sum(is_best)
        return {o: float(np.mean(b / n_best)) for o, b in zip(self.options, is_best, strict=True)}

    @cached_property
    def evpi(self) -> float:
        """The most that one should pay to learn every drawn variable before deciding."""
        return self._price(lambda _: best)

    def evppi(self, names: str | Sequence[str]) -> float:
        """Return the most that one should pay to learn these variables, and not the others.

        It is an estimate by regression, after Strong, Oakley and Brennan (2014).
        """
        names = [names] if isinstance(names, str) else list(dict.fromkeys(names))
        for name in names:
            if name not in self.draws:
                raise self._graph.form.place.error(no_such("drawn variable", name, self.draws))
        if len(names) == len(self.draws):
            return self.evpi
        if not 1 <= len(names) <= MOST_LEARNED:
            raise BranchwiseError(f"EVPPI takes from 1 to {MOST_LEARNED} variables at once.")
        foresight = _regression([self.draws[name] for name in names])
        return min(self._price(lambda scale: self._deciding(scale, foresight)), self.evpi)

    def _price(self, deciding: Callable[[Scale], Decide]) -> float:
        def informed(fee: Fee) -> float:
            scale = scale_for(self._graph, self._batch, fee)
            return scale.pooled(roll_back(self._graph, scale, deciding(scale)).value)

        return indifference_price(self._scale, self._baseline, informed)

    def _deciding(self, scale: Scale, foresight: Foresight) -> Decide:
        """Choose by what can be expected, with each draw weighed by how well it fits the past."""
        likelihood = Likelihood(self._batch)

        def decide(index: int, options: Sequence[Amount]) -> Amount:
            if not any(map(np.ndim, options)):
                return best(index, options)
            state = self._graph.states[index]
            weight = likelihood(state.past)
            first, *others = scale.utilities(options, state)
            pick: Amount = 0
            top: Amount = 0.0
            for position, other in enumerate(others, 1):
                lead = np.broadcast_to((other - first) * weight, self.n_draws)
                lead = foresight(lead if scale.is_additive else np.nan_to_num(lead))
                pick, top = np.where(lead > top, position, pick), np.maximum(lead, top)
            if scale.is_additive:
                return picked(options, pick)
            # An option whose utility is undefined must be reported, not quietly passed over.
            return np.where(np.isnan(best(index, options)), np.nan, picked(options, pick))

        return decide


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
        graph = unfold(form, Memory(form, form.distributions))
    except TooLargeError:
        graph = unfold(form)
        notice(
            "There are too many pasts to tell apart, so a shared decision does not use what"
            " earlier outcomes reveal about the variables. A policy that did might be worth more."
        )
    draws = {str(name): d.draws(name, n_draws, seed) for name, d in form.distributions.items()}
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
    if drawn := uncertain(form.variables, form.distributions) & (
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
