"""A learned model: plain, immutable data that can predict."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from branchwise.data.encoding import encode
from branchwise.data.matrix import Matrix
from branchwise.data.schema import Schema
from branchwise.data.tables import as_table
from branchwise.errors import BranchwiseError
from branchwise.model.routing import Router
from branchwise.model.tree import Tree
from branchwise.runtime.arrays import Array, Floats, Ints
from branchwise.runtime.threads import Team, count_threads

Parameter = bool | int | float | str | None

# Sending a row down a tree costs about as much as visiting this many cells.
_CELLS_PER_ROW = 2


class PruningStep(NamedTuple):
    """One subtree on the cost-complexity path. Risks and losses are per unit of weight."""

    alpha: float
    n_leaves: int
    risk: float
    held_out_loss: float | None = None
    standard_error: float | None = None


@dataclass(frozen=True)
class Training:
    """How a model came to be."""

    learner: str
    impurity: str  # What the trees' `impurity` measures.
    parameters: Mapping[str, Parameter] = field(default_factory=dict)
    fingerprint: str | None = None
    pruning: str | None = None  # In words.
    pruning_path: tuple[PruningStep, ...] = ()


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """A schema and trees. The answer is the weighted sum of the leaves that a row reaches.

    With `costs[true, predicted]`, the class of least expected cost is chosen, not the likeliest.
    """

    schema: Schema
    trees: tuple[Tree, ...]
    training: Training
    tree_weights: tuple[float, ...] = (1.0,)
    costs: Floats | None = None

    def __repr__(self) -> str:
        n_leaves = sum(tree.n_leaves for tree in self.trees)
        return f"<Model of {self.schema.target.name!r}: {self.training.learner}, {n_leaves} leaves>"

    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    @property
    def tree(self) -> Tree:
        """The tree of a model that has only one."""
        if len(self.trees) != 1:
            raise BranchwiseError(f"This needs a single tree, but the model has {len(self.trees)}.")
        return self.trees[0]

    @property
    def classes_(self) -> Array:
        """The class labels, sorted: the order of `predict_proba`'s columns."""
        if not self.schema.is_classification:
            raise AttributeError("A regression model has no classes.")
        labels = self.schema.target.labels
        return np.array(labels, object if isinstance(labels[0], str) else None)

    @property
    def feature_importances_(self) -> Floats:
        """Each column's share of the impurity that the splits remove."""
        totals = np.zeros(len(self.schema.columns))
        for tree, weight in zip(self.trees, self.tree_weights, strict=True):
            savings, inner = tree.savings(tree.weight * tree.impurity), ~tree.is_leaf
            totals += weight * np.bincount(tree.splits.column[inner], savings[inner], len(totals))
        return totals / totals.sum() if totals.any() else totals

    @cached_property
    def used_columns(self) -> list[int]:
        """The indices of the columns that some split reads."""
        used = np.concatenate([tree.splits.column[~tree.is_leaf] for tree in self.trees])
        return list(np.flatnonzero(np.bincount(used)).tolist())

    def predict(self, X: Any, n_jobs: int | None = None) -> Array:
        """Return each row's class or number. Columns match by name and categories by label."""
        classes = self.classes_ if self.schema.is_classification else None
        return self.answers(self.encode(X), n_jobs, classes)

    def predict_proba(self, X: Any, n_jobs: int | None = None) -> Floats:
        """Return each row's probability of each of `classes_`."""
        if not self.schema.is_classification:
            raise BranchwiseError("A regression model has no probabilities.")
        return self.values(self.encode(X), n_jobs)

    def apply(self, X: Any, n_jobs: int | None = None) -> Ints:
        """Return the leaf that each row reaches; with several trees, a column for each."""
        leaves = self.leaves(self.encode(X), n_jobs)
        return leaves[0] if len(leaves) == 1 else np.column_stack(leaves)

    def encode(self, X: Any) -> Matrix:
        return encode(as_table(X), self.schema, self.used_columns, self.training.learner)

    def leaves(self, matrix: Matrix, n_jobs: int | None) -> list[Ints]:
        with Team(count_threads(n_jobs, matrix.n_rows * _CELLS_PER_ROW)) as team:
            return [router.leaves(matrix, team) for router in self._routers]

    def values(self, matrix: Matrix, n_jobs: int | None) -> Floats:
        """Return a row of probabilities, or of one number, for each row."""
        reached = zip(self._weighted_values, self.leaves(matrix, n_jobs), strict=True)
        total, *others = (values.take(leaves, axis=0) for values, leaves in reached)
        return sum(others, total)

    def answers(self, matrix: Matrix, n_jobs: int | None, classes: Array | None) -> Array:
        """Return each row's number, or its element of `classes`."""

        def named(answers: Array) -> Array:
            return answers if classes is None else classes.take(answers)

        if len(self.trees) > 1:
            return named(self.decide(self.values(matrix, n_jobs)))
        leaves, by_node = self.leaves(matrix, n_jobs)[0], self.node_answers
        return named(by_node).take(leaves) if len(by_node) < len(leaves) else named(by_node[leaves])

    def decide(self, values: Floats) -> Array:
        """Return the answer for each row of values. Tied classes give the first."""
        return choose_classes(values, self.costs) if self.schema.is_classification else values[:, 0]

    @cached_property
    def node_answers(self) -> Array:
        return self.decide(self.tree.value * self.tree_weights[0])

    @cached_property
    def _weighted_values(self) -> list[Floats]:
        return [t.value * weight for t, weight in zip(self.trees, self.tree_weights, strict=True)]

    @cached_property
    def _routers(self) -> list[Router]:
        return [Router.of(tree) for tree in self.trees]


def choose_classes(probabilities: Floats, costs: Floats | None) -> Ints:
    """Return the likeliest class, or the cheapest. A tie but for rounding goes to the first."""
    merit = probabilities if costs is None else probabilities @ (-costs / (abs(costs).max() or 1))
    return np.asarray((merit >= merit.max(axis=1, keepdims=True) - 1e-13).argmax(axis=1))


def as_model(fitted: object) -> Model:
    """Return a `Model`, or the one that a fitted estimator holds."""
    model = getattr(fitted, "model_", fitted)
    if isinstance(model, Model):
        return model
    kind = type(fitted).__name__
    if type(fitted).__module__.startswith("branchwise.") and hasattr(fitted, "fit"):
        raise BranchwiseError(f"This {kind} is not fitted yet. Call its fit method first.")
    raise BranchwiseError(f"Expected a branchwise model or a fitted estimator, not a {kind}.")
