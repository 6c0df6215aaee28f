"""How the value and the best policy respond to the assumptions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from branchwise.decide.batch import Batch, Target
from branchwise.decide.compiling import compiled
from branchwise.decide.expressions import Amount
from branchwise.decide.graph import Graph, unfold
from branchwise.decide.problem import Problem
from branchwise.decide.rollback import Optimum
from branchwise.decide.solution import Solution
from branchwise.decide.switching import SwitchPoints, batch_slices, find_switches
from branchwise.decide.targets import Axis, Name, axis, what_can_vary
from branchwise.decide.utility import Number, UtilityLike
from branchwise.errors import BranchwiseError, notice

MOST_SETTINGS = 1_000_000

Floats = NDArray[np.float64]
Span = Name | tuple[Name, float, float]  # What to vary, perhaps with its low and high.


@dataclass(frozen=True)
class Grid:
    """Results at each setting. Values are expected values, or certainty equivalents."""

    names: list[str]
    points: list[Floats]  # Along each axis; the arrays below have one dimension for each.
    value: Floats
    options: dict[str, Floats]  # For each first choice, with the best play after it.
    is_best: dict[str, NDArray[np.bool_]]

    def choices(self, *position: int) -> list[str]:
        """Return the best first choices at one setting, ties included."""
        return [label for label, is_best in self.is_best.items() if is_best[position]]


class Band(NamedTuple):
    low: float
    high: float
    solution: Solution  # At the middle. Its policy is best throughout.


@dataclass(frozen=True)
class Sweep(Grid):
    switch_points: SwitchPoints
    bands: list[Band]


class Bar(NamedTuple):
    """One input of a tornado: the problem's value with it alone at each end of its range."""

    name: str
    low: float
    high: float
    value_at_low: float
    value_at_high: float
    choices_at_low: list[str]
    choices_at_high: list[str]

    @property
    def swing(self) -> float:
        return abs(self.value_at_high - self.value_at_low)


def switch_points(
    problem: Problem,
    name: Name,
    low: float | None = None,
    high: float | None = None,
    *,
    utility: UtilityLike | None = None,
    wealth: Number | None = None,
) -> SwitchPoints:
    """Return each value of a variable or probability at which any choice that is reached changes.

    If they could only be bracketed, `is_exact` is false and a notice says so.

    >>> import branchwise as bw
    >>> bw.decide.switch_points(bw.decide.load("example:oil"), "survey", 0, 50)
    [12.5]
    """
    form = compiled(problem, utility, wealth)
    return _switches(unfold(form), axis(form, name, low, high))


def sweep(
    problem: Problem,
    name: Name,
    low: float | None = None,
    high: float | None = None,
    *,
    n_points: int = 21,
    utility: UtilityLike | None = None,
    wealth: Number | None = None,
) -> Sweep:
    """Return the values along a range, with its switch points and the policy between them."""
    form = compiled(problem, utility, wealth)
    graph, along = unfold(form), axis(form, name, low, high)
    grid, points = _grid(graph, [along], n_points), _switches(graph, along)
    bands = [
        Band(a, b, Solution(problem, Optimum(graph, Batch(form, {along.target: (a + b) / 2}))))
        for a, b in pairwise([along.low, *points, along.high])
    ]
    return Sweep(**vars(grid), switch_points=points, bands=bands)


def two_way(
    problem: Problem,
    first: Span,
    second: Span,
    *,
    n_points: int = 21,
    utility: UtilityLike | None = None,
    wealth: Number | None = None,
) -> Grid:
    """Return the values on a grid of two inputs, each a name or (name, low, high)."""
    form = compiled(problem, utility, wealth)
    graph = unfold(form)
    axes = [_span(graph, first), _span(graph, second)]
    if axes[0].target == axes[1].target:
        raise BranchwiseError(f"Name two different things to vary, not {axes[0].name} twice.")
    return _grid(graph, axes, n_points)


def tornado(
    problem: Problem,
    inputs: Sequence[Span] | Mapping[Name, tuple[float, float]] | None = None,
    *,
    utility: UtilityLike | None = None,
    wealth: Number | None = None,
) -> list[Bar]:
    """Return a bar for each input, widest first. By default: each variable with a low or high."""
    form = compiled(problem, utility, wealth)
    graph = unfold(form)
    if isinstance(inputs, Mapping):
        inputs = [(name, *ends) for name, ends in inputs.items()]
    inputs = [inputs] if isinstance(inputs, str) else inputs or list(form.ranges)
    if not inputs:
        raise form.place.error(
            "no variable has a range. Write one as {value: 10, low: 5, high: 20},"
            f" or name what to vary. {what_can_vary(form)}"
        )
    bars = []
    for along in (_span(graph, span) for span in inputs):
        ends = _grid(graph, [along], 2)
        low, high = ends.value.tolist()
        bars.append(Bar(along.name, along.low, along.high, low, high, *map(ends.choices, (0, 1))))
    return sorted(bars, key=lambda bar: -bar.swing)


def _span(graph: Graph, span: Amount) -> Axis:
    has_range = not isinstance(span, str) and len(span) == 3 and not isinstance(span[2], str)
    return axis(graph.form, *span) if has_range else axis(graph.form, span)


def _switches(graph: Graph, along: Axis) -> SwitchPoints:
    points = find_switches(graph, along)
    if not points.is_exact:
        notice(
            f"The switch points of {along.name} are bracketed, not exact: the expressions or the"
            " utility allow no more. A band under a thousandth of the range could be missed."
        )
    return points


def _grid(graph: Graph, axes: Sequence[Axis], n_points: int) -> Grid:
    most = round(MOST_SETTINGS ** (1 / len(axes)))
    if not isinstance(n_points, int | np.integer) or not 2 <= n_points <= most:
        raise BranchwiseError(f"A sweep has from 2 to {most:,} points a side, not {n_points!r}.")
    points = [_evenly(along, n_points) for along in axes]
    mesh = np.meshgrid(*points, indexing="ij")
    settings = {along.target: values.ravel() for along, values in zip(axes, mesh, strict=True)}
    parts = [_columns(graph, settings, part) for part in batch_slices(graph, mesh[0].size)]
    value, *rest = (np.hstack(column).reshape(mesh[0].shape) for column in zip(*parts, strict=True))
    labels = [str(label) for label in graph.first_options]
    options, is_best = (
        dict(zip(labels, half, strict=True)) for half in (rest[: len(labels)], rest[len(labels) :])
    )
    return Grid([along.name for along in axes], points, value, options, is_best)


def _evenly(along: Axis, n_points: int) -> Floats:
    inner = np.linspace(along.low, along.high, n_points)[1:-1]
    return np.array([along.low, *(float(f"{x:.15g}") for x in inner), along.high])


def _columns(graph: Graph, settings: Mapping[Target, Floats], part: slice) -> list[Amount]:
    batch = Batch(graph.form, {target: values[part] for target, values in settings.items()})
    optimum = Optimum(graph, batch)
    value = optimum.in_units(optimum.value, optimum.rounding.size)
    if not graph.first_options:
        return [value]
    options = map(
        optimum.in_units, optimum.first_options, optimum.rounding.option_sizes[graph.root]
    )
    is_best = (np.broadcast_to(row, batch.size) for row in optimum.ties[graph.root])
    return [value, *options, *is_best]
