"""Where, as one number moves, the best policy changes.

Under a fixed policy, each option's lead over the one chosen is usually a polynomial in that
number, once Bayes' denominators are cleared. A batch at Chebyshev points gives those polynomials,
and their roots show how far the policy stays best. So each band is found, however narrow.
"""

import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from numpy.polynomial import chebyshev
from numpy.typing import NDArray

from branchwise.decide.batch import Batch, Cell
from branchwise.decide.expressions import Amount
from branchwise.decide.solvers import Best, Solver
from branchwise.decide.targets import Axis

MOST_DEGREE, MOST_BANDS, N_BRACKETS = 100, 2_000, 1_000
_TRIAL_DEGREE = 24
_OFF_CENTRE = 0.4812118250596  # People's numbers switch at round places. Never probe there.
_RESOLUTION = 1e-13

Points = NDArray[np.float64]


class SwitchPoints(list[float]):
    """Sorted floats. Unless `is_exact`, a very narrow band may lie unseen between two of them."""

    is_exact = True


def find_switches(solver: Solver, axis: Axis) -> SwitchPoints:
    search = _Search(solver, axis)
    search.optimum(np.array([axis.low, axis.high]))  # A fault at an end names a round number.
    if axis.low == axis.high or not solver.has_decisions:
        return SwitchPoints()
    degree = _degree(solver, axis)
    is_exact = degree <= MOST_DEGREE
    probes, roots, is_complete = search.bands(max(1, int(degree)) if is_exact else _TRIAL_DEGREE)
    if not (is_exact := is_exact and is_complete):
        shares = [1e-9, *(np.arange(N_BRACKETS) + _OFF_CENTRE) / N_BRACKETS, 1 - 1e-9]
        probes += [axis.low + share * (axis.high - axis.low) for share in shares]
    result = SwitchPoints()
    result.is_exact = is_exact
    for point in search.real_switches(search.narrowed(np.unique(probes))):
        point = _polished(point, roots if is_exact else [], axis.high - axis.low)
        # Choices that switch together may stop tying a hair apart.
        if not result or not math.isclose(point, result[-1], rel_tol=1e-12):
            result.append(point)
    return result


def _polished(point: float, roots: Sequence[float], width: float) -> float:
    """Bisection stops where a tie ends, a hair beyond the root. And 12.5 should read 12.5."""
    root, noise = min(roots, key=lambda root: abs(root - point), default=point), 1e-14 * width
    if noise < abs(root - point) < 1e-7 * max(abs(point), 1e-3 * width):
        point = root
    short = float(f"{point:.7g}") if abs(point) > noise else 0.0
    return float(short if not short or abs(short - point) < 2e-11 * abs(point) else point)


def _degree(solver: Solver, axis: Axis) -> float:
    """Return a bound on the degree of the leads, or infinity if they are not polynomials."""
    form, degrees = solver.form, dict[str, float]()
    for name, term in form.variables.items():
        is_moved = axis.target in form.siblings.get(name, [name])
        degrees[name] = 1 if is_moved else form.cohorts.get(name, term.expression).degree(degrees)
    rows = [max((t.expression.degree(degrees) for t in r.terms if t), default=0) for r in form.rows]
    if isinstance(axis.target, Cell):
        rows[axis.target.row] = 1
    is_utility_moving = any(degrees[n] for n in form.utility.names() | form.wealth.expression.names)
    moving = any(payoff.expression.degree(degrees) for payoff in solver.payoffs())
    if not form.is_risk_neutral and (moving or is_utility_moving):
        return math.inf
    tables = form.network.tables.values()
    return solver.degree(degrees, rows) + sum(
        max((rows[r] for r in t.rows.values()), default=0) for t in tables
    )


class _Search:
    def __init__(self, solver: Solver, axis: Axis) -> None:
        self._solver, self._axis = solver, axis

    def optimum(self, values: Amount) -> Best:
        return self._solver.optimum(Batch(self._solver.form, {self._axis.target: values}))

    def bands(self, degree: int) -> tuple[list[float], list[float], bool]:
        """Return a point in each band of one policy, the bands' edges, and whether that is all."""
        waiting, probes, edges = [(self._axis.low, self._axis.high)], list[float](), list[float]()
        while waiting and len(probes) < MOST_BANDS:
            low, high = waiting.pop(0)
            inside = low + _OFF_CENTRE * (high - low)
            roots = self._roots(inside, low, high, degree)
            left = max((root for root in roots if root < inside), default=low)
            right = min((root for root in roots if root >= inside), default=high)
            probes.append(left + _OFF_CENTRE * (right - left))
            edges += [left, right]
            least = _RESOLUTION * max(abs(low), abs(high), self._axis.high - self._axis.low)
            waiting += [(a, b) for a, b in ((low, left), (right, high)) if b - a > least]
        return probes, edges, not waiting

    def _roots(self, inside: float, low: float, high: float, degree: int) -> list[float]:
        """Return where some option draws level with the choice that is best at `inside`."""
        nodes, middle, half = chebyshev.chebpts1(degree + 1), (low + high) / 2, (high - low) / 2
        batch = Batch(self._solver.form, {self._axis.target: middle + half * nodes})
        leads = list(self.optimum(inside).leads(batch))
        if not leads:
            return []
        series = np.linalg.solve(chebyshev.chebvander(nodes, degree), np.nan_to_num(leads).T).T
        roots: list[Amount] = []
        for terms in series[np.abs(series[:, 0]) < np.abs(series[:, 1:]).sum(axis=1)]:
            found = chebyshev.chebroots(chebyshev.chebtrim(terms, 1e-13 * np.abs(terms).max()))
            roots += [middle + half * x.real for x in found if abs(x.imag) < 1e-9 and abs(x) < 1]
        return roots

    def _policies(self, values: Points) -> NDArray[np.int32]:
        """Return the pick at each situation (rows) for each value, or -1 if it is not reached."""
        parts = self._solver.slices(len(values))
        return np.hstack([self.optimum(values[part]).choices() for part in parts])

    def narrowed(self, probes: Points) -> list[float]:
        """Close in on each change of policy between neighbouring probes, all in one batch."""
        found: list[float] = []
        grids, width = probes[None, :], self._axis.high - self._axis.low
        while grids.size:
            policies = self._policies(grids.ravel())
            policies = policies.reshape(len(policies), *grids.shape)
            differs = _differ(policies[..., :-1], policies[..., 1:])
            low, high = grids[:, :-1][differs], grids[:, 1:][differs]
            is_found = high - low <= np.maximum(1e-15 * np.abs(high), 1e-26 * width)
            is_found |= len(low) > MOST_BANDS  # Rounding noise must not multiply the brackets.
            found += high[is_found].tolist()
            grids = np.linspace(low[~is_found], high[~is_found], 17, axis=1)
        return sorted(found)

    def real_switches(self, points: list[float]) -> list[float]:
        """Drop the edges of slivers in which a policy only ties with its neighbour."""
        low, high = self._axis.low, self._axis.high
        bands = [(a, b, a + _OFF_CENTRE * (b - a)) for a, b in pairwise([low, *points, high])]
        kept: list[tuple[float, Best]] = []
        for index, (start, end, inside) in enumerate(bands):
            optimum = self.optimum(inside)
            if end - start < 1e-3 * (high - low):
                others = [kept[-1][1]] if kept else []
                others += [self.optimum(band[2]) for band in bands[index + 1 : index + 2]]
                if any(optimum.admits(other) for other in others):
                    continue
            if not kept or not _is_same(kept[-1][1], optimum):
                kept.append((start, optimum))
        return [start for start, _ in kept[1:]]


def _differ(first: NDArray[np.int32], second: NDArray[np.int32]) -> Amount:
    """Two policies that agree wherever both arrive differ only in what is impossible."""
    return ((first != second) & (first >= 0) & (second >= 0)).any(axis=0)


def _is_same(first: Best, second: Best) -> bool:
    is_alike = not _differ(first.choices(), second.choices()).any()
    return is_alike or (first.admits(second) and second.admits(first))
