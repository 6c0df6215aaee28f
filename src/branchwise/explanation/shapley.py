"""Exact SHAP values: each column's fair part in each row's answer."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from branchwise.data.matrix import DenseMatrix
from branchwise.errors import BranchwiseError, option
from branchwise.explanation.attribution import hybrids, quadrature
from branchwise.explanation.attribution.groves import Addend, Grove, groves
from branchwise.explanation.cells import cells_of, some_rows
from branchwise.explanation.combining import scale_of
from branchwise.explanation.contributions import ShapExplanation
from branchwise.model.model import Model, as_model
from branchwise.model.routing import Router
from branchwise.model.tree import Equations
from branchwise.runtime.arrays import Floats
from branchwise.runtime.progress import Progress, current_progress
from branchwise.runtime.threads import Team, count_threads

_MOST_VALUES, _MOST_NODES_KEPT = 1_000_000_000, 500_000
_BACKGROUND_ROWS = 128
# Rows times nodes in one call to a kernel: a few hundredths of a second.
_VISITS_PER_TASK = 4_000_000
_PASSES_PER_PARTY = 16  # What 64 background rows cost, against one walk along the paths.
_SHARED_VOTES = (
    "A row with a missing or unseen value is shared among branches before its tree votes, so the"
    " votes are no sum over leaves and have no exact SHAP values. Leave out such rows."
)

_kept_groves: WeakKeyDictionary[Model, list[tuple[Grove, Equations | None]]] = WeakKeyDictionary()


def shap_values(
    model: object, X: Any, background: Any = None, *, n_jobs: int | None = None
) -> ShapExplanation:
    """Return each column's exact Shapley value in each row's answer, shaped as shap shapes them.

    >>> import branchwise as bw
    >>> X = {"a": [0, 0, 1, 1], "b": [0, 1, 0, 1]}
    >>> tree = bw.CARTRegressor(prune=None).fit(X, [0, 0, 0, 80])
    >>> result = bw.shap_values(tree, {"a": [1, 1], "b": [1, 0]})
    >>> result.base_values.tolist(), result.values.round(9).tolist()
    ([20.0, 20.0], [[30.0, 30.0], [10.0, -30.0]])

    A column that is left out follows the training rows down each branch; or, with a `background`
    table, takes its value from each row of that in turn. The values add up to a prediction or to
    probabilities, but for boosting to the scores before its link, and for rules to their votes.
    The result's `scale` says which.
    """
    model = as_model(model)
    others = None if background is None else cells_of(model, background)
    return explain_cells(model, cells_of(model, X), others, n_jobs)


def explain_table(model: Model, cells: Floats, n_jobs: int | None) -> ShapExplanation:
    """Explain a table, with some of its own rows as the background if the model needs one."""
    background = some_rows(cells, _BACKGROUND_ROWS) if _needs_background(model) else None
    return explain_cells(model, cells, background, n_jobs)


def explain_cells(
    model: Model, cells: Floats, background: Floats | None, n_jobs: int | None
) -> ShapExplanation:
    """As `shap_values`, for encoded rows that are stored column by column."""
    if model.is_soft:
        raise BranchwiseError(
            "A kernel tree mixes its leaves, and exact SHAP values follow single paths. Fit it"
            " with prediction='crisp', or use explain or permutation importance."
        )
    if model.is_density:
        raise BranchwiseError("A density has no SHAP values. Use explain to follow one row.")
    rows = DenseMatrix.of(cells)
    others = None if background is None else DenseMatrix.of(background)
    n_outputs = len(model.offset) or len(model.schema.target.labels) or 1
    if cells.size * n_outputs > _MOST_VALUES:
        raise BranchwiseError(
            f"These rows have {cells.size * n_outputs:,} SHAP values, and the limit is"
            f" {_MOST_VALUES:,}. Explain fewer at a time."
        )
    if others is None:
        _check_paths_suffice(model, rows)
    # Probabilities add up to 1, so the last class's values follow from the others'.
    n_slots = n_outputs - (scale_of(model) == "probability" and n_outputs > 1)
    totals, base = np.zeros((n_outputs, *cells.shape[::-1])), np.zeros(n_outputs)
    base[: len(model.offset)] = model.offset
    n_nodes, n_done = sum(tree.n_nodes for tree in model.trees), 0
    progress = current_progress()
    n_visits = n_nodes * len(cells) * (1 if others is None else _PASSES_PER_PARTY)
    with Team(count_threads(n_jobs, n_visits // 4)) as team:
        for grove, equations in _packed(model, n_slots):
            share = len(grove.n_children) / n_nodes
            part = progress._replace(
                start=progress.start + progress.width * n_done / n_nodes,
                width=progress.width * share,
            )
            work = _Work(grove, rows, team, part)
            if others is None:
                base += np.bincount(grove.slots.ravel(), grove.mean.ravel(), n_outputs)
                work.integrate(rows, [quadrature.TRAINING], totals)
            else:
                totals += work.against(others, equations, n_outputs, model.combination == "vote")
            n_done += len(grove.n_children)
    if n_slots < n_outputs:
        totals[-1], base[-1] = 0.0 - totals.sum(axis=0), 1 - base.sum()
    if others is not None:
        totals /= others.n_rows
        base = outputs_of(model, others, n_jobs).mean(axis=0)
    values, bases = totals.T, np.tile(base, (len(cells), 1))
    if n_outputs != len(model.schema.target.labels):
        values, bases = values[..., 0], bases[:, 0]
    return ShapExplanation(values, bases, cells, scale_of(model), model.schema)


def outputs_of(model: Model, rows: DenseMatrix, n_jobs: int | None) -> Floats:
    """Return what SHAP values add up to, a row of it for each row."""
    if model.combination == "boost":
        return model.scores(rows, n_jobs)
    if model.combination != "rules":
        return model.values(rows, n_jobs)
    n_classes = len(model.schema.target.labels)
    votes = np.zeros((rows.n_rows, n_classes))
    for addend in _addends(model, n_classes):
        votes += Router.of(addend.tree).values(addend.value, rows, Team(1))
    return votes


def _needs_background(model: Model) -> bool:
    return model.combination == "rules" or any(tree.equations for tree in model.trees)


def _check_paths_suffice(model: Model, rows: DenseMatrix) -> None:
    if _needs_background(model):
        kind = "A set of rules" if model.combination == "rules" else "A tree of equations"
        raise BranchwiseError(
            f"{kind} keeps too little of its training rows to average a column away. Give some"
            f" typical rows as {option('background')}."
        )
    for tree in model.trees if model.combination == "vote" else ():
        if (Router.of(tree).leaves(rows, Team(1)) == tree.n_nodes).any():
            raise BranchwiseError(_SHARED_VOTES)


def _packed(model: Model, n_slots: int) -> Iterable[tuple[Grove, Equations | None]]:
    """Return the model's groves. A small model keeps them, for whoever asks a row at a time."""
    if model not in _kept_groves:
        packed = groves(_addends(model, n_slots))
        if sum(tree.n_nodes for tree in model.trees) > _MOST_NODES_KEPT:
            return packed
        _kept_groves[model] = list(packed)
    return _kept_groves[model]


def _addends(model: Model, n_slots: int) -> Iterator[Addend]:
    """Yield trees that add up to the outputs, less any offset."""
    is_voting = model.combination in ("vote", "rules")
    # Trees share one vote, whereas each rule has its own.
    n_votes = len(model.trees) if model.combination == "rules" else 1
    scale = n_votes / (sum(model.tree_weights) or 1) if is_voting else 1.0
    for index, (tree, weight) in enumerate(zip(model.trees, model.tree_weights, strict=True)):
        value, equations, centre = tree.value, tree.equations, 0.0
        if is_voting:
            value = model._votes(value)
        elif model.offset or not model.schema.is_classification:
            centre = value[0, 0]
        if equations is not None:
            value = equations.intercept[:, None]
            equations = equations._replace(coefficient=weight * equations.coefficient)
            equations = Equations._make(array.copy() for array in equations)
        value, slot = value[:, :n_slots] - centre, index % max(len(model.offset), 1)
        yield Addend(tree, scale * weight * value, weight * centre, slot, equations)


class _Work:
    """The rows to explain with one grove, shared among threads. No row depends on another."""

    def __init__(self, grove: Grove, rows: DenseMatrix, team: Team, progress: Progress) -> None:
        self._grove, self._rows, self._team, self._progress = grove, rows, team, progress

    def _share(self, task: Callable[[int, int, int], None], n_passes: int) -> None:
        """Run `task(member, start, stop)` on spans of the rows."""
        n_rows, lanes, team = self._rows.n_rows, quadrature.LANES, self._team
        size = _VISITS_PER_TASK // (len(self._grove.n_children) * n_passes)
        if team.n_threads > 1:
            size = min(size, n_rows // (8 * team.n_threads))
        size = max(size // lanes * lanes, min(lanes, -(-n_rows // team.n_threads)))

        def run(member: int, start: int) -> None:
            task(member, start, min(start + size, n_rows))
            if member == 0:
                self._progress.report(start / n_rows)

        team.share(run, range(0, n_rows, size))

    def integrate(self, background: DenseMatrix, references: list[int], totals: Floats) -> None:
        grove, rows = self._grove, self._rows
        walks = [quadrature.Walk.of(grove, rows.n_rows) for _ in range(self._team.n_threads)]

        def task(member: int, start: int, stop: int) -> None:
            for reference in references:
                quadrature.integrate(
                    grove, walks[member], rows, start, stop, background, reference, totals
                )

        self._share(task, len(references))

    def against(
        self, background: DenseMatrix, equations: Equations | None, n_outputs: int, is_vote: bool
    ) -> Floats:
        """Return the values against each background row, added up."""
        chains, rows, whole = hybrids.Chains.of(self._grove), self._rows, self._progress
        searches = [hybrids.Search.of(chains, rows.n_columns) for _ in range(self._team.n_threads)]
        totals, faults = np.zeros((n_outputs, rows.n_columns, rows.n_rows)), set[int]()

        def task(party: hybrids.Party, member: int, start: int, stop: int) -> None:
            search = searches[member]
            if not faults and (
                fault := hybrids.follow(chains, search, party, equations, rows, start, stop, totals)
            ):
                faults.add(fault)

        firsts = range(0, background.n_rows, hybrids.ROWS_IN_A_MASK)
        for index, first in enumerate(firsts):
            self._progress = whole.part(index, len(firsts))
            self._share(partial(task, chains.party(background, first)), _PASSES_PER_PARTY)
        if hybrids.TOO_MANY in faults:
            raise BranchwiseError(
                "These rows have so many gaps that their surrogates make too many cases to follow."
                f" Leave out {option('background')}, or the rows with most gaps."
            )
        if faults:
            if is_vote:
                raise BranchwiseError(_SHARED_VOTES)
            totals[:], self._progress = 0, whole
            self.integrate(background, list(range(background.n_rows)), totals)
        return totals
