"""Classification and regression trees (Breiman, Friedman, Olshen and Stone 1984)."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import Bunch

from branchwise.data.dataset import Dataset
from branchwise.data.tables import as_table
from branchwise.errors import BranchwiseError, counted, notice
from branchwise.growth.grower import CriterionName, Grower, Stopping
from branchwise.learners import parameters
from branchwise.learners.base import Classifier, Regressor, SingleTree
from branchwise.learners.folds import Folds, Sampling, for_pruning, held_out_part, make_folds
from branchwise.learners.losses import Loss
from branchwise.learners.pruning import Estimate, Path, reduced_error_pruned
from branchwise.model.model import Model, PruningStep
from branchwise.model.tree import Tree
from branchwise.runtime.progress import Progress, current_progress
from branchwise.runtime.threads import Team, count_threads

# With fewer rows, a fold is too small a test: it would cut a textbook's tree down to its root.
FEWEST_ROWS_TO_PRUNE = 30
# With more, fewer folds choose the size as well.
MOST_ROWS_FOR_TEN_FOLDS = 50_000


class _Pruned(NamedTuple):
    tree: Tree
    how: str | None = None
    path: tuple[PruningStep, ...] = ()


class _CART(SingleTree):
    criterion: str
    prune: str | None
    cv: Any
    validation_fraction: float
    ccp_alpha: float | None
    max_depth: int | None
    max_leaf_nodes: int | None
    min_samples_split: float
    min_samples_leaf: float
    min_weight_fraction_leaf: float
    min_impurity_decrease: float
    max_features: Any
    monotonic_cst: Any
    many_levels: int | None

    def _criterion_and_loss(self, dataset: Dataset) -> tuple[CriterionName, Loss]:
        raise NotImplementedError

    def cost_complexity_pruning_path(self, X: Any, y: Any, sample_weight: Any = None) -> Any:
        """Return the unpruned tree's path: `ccp_alphas`, `impurities` and `n_leaves`.

        Links of equal strength go in one step, so no alpha is repeated.
        """
        dataset = self._prepare(as_table(X), y, sample_weight)
        criterion, loss = self._criterion_and_loss(dataset)
        with self._team(dataset) as team:
            grower = self._grower(dataset, criterion, team, parameters.seed(self.random_state))
            tree = grower.grow(dataset.members, current_progress(), is_last=True)
        path = Path.of(tree, loss.training_risk(tree))
        return Bunch(ccp_alphas=path.alphas, impurities=path.risks, n_leaves=path.n_leaves())

    def _learn(self, dataset: Dataset, sampling: Sampling) -> Model:
        criterion, loss = self._criterion_and_loss(dataset)
        alpha = 0.0 if self.ccp_alpha is None else parameters.number("ccp_alpha", self.ccp_alpha)
        method, progress = self._pruning_method(sampling), current_progress()
        with self._team(dataset) as team:
            grower = self._grower(dataset, criterion, team, sampling.seed)
            if method is None:
                pruned = _Pruned(grower.grow(dataset.members, progress, is_last=True))
            elif method == "holdout":
                share = parameters.share("validation_fraction", self.validation_fraction)
                pruned = _prune_on_part(
                    grower, loss, held_out_part(*for_pruning(self.cv, sampling), share), progress
                )
            else:
                is_large = self.prune == "auto" and len(dataset.members) > MOST_ROWS_FOR_TEN_FOLDS
                folds = make_folds(*for_pruning(self.cv, sampling), 3 if is_large else 10)
                pruned = _prune_by_folds(grower, loss, folds, method == "1se", progress)
        if alpha:
            path = Path.of(pruned.tree, loss.training_risk(pruned.tree))
            step = int(path.steps_at(alpha))
            how = " and ".join(filter(None, (pruned.how, f"alpha {alpha:g}")))
            pruned = _Pruned(path.subtree(step), how, pruned.path or path.record(step, None))
        if pruned.tree.n_nodes == 1 and self.max_depth != 0:
            notice(f"The tree is a single leaf, because {_why_no_split(dataset, pruned.how)}.")
        training = self._training(dataset, criterion, pruning=pruned.how, pruning_path=pruned.path)
        return Model(dataset.schema, (pruned.tree,), training, costs=loss.costs)

    def _pruning_method(self, sampling: Sampling) -> str | None:
        method: str | None = parameters.choice(
            "prune", self.prune, ("auto", "cv", "1se", "holdout", None)
        )
        if method is None or self.max_depth == 0:
            return None
        if method != "auto":
            return method
        if self.ccp_alpha is not None or self.max_leaf_nodes is not None:
            return None
        if len(sampling.members) < FEWEST_ROWS_TO_PRUNE and self.cv is None:
            notice(
                f"With only {counted(len(sampling.members), 'row')}, there are too few to"
                " cross-validate, so the tree is not pruned and may fit noise."
            )
            return None
        return "cv"

    def _team(self, dataset: Dataset) -> Team:
        return Team(count_threads(self.n_jobs, dataset.matrix.values.size))

    def _grower(self, dataset: Dataset, criterion: CriterionName, team: Team, seed: int) -> Grower:
        n_rows = len(dataset.members)
        stopping = Stopping(
            parameters.whole_or_none("max_depth", self.max_depth, 0),
            parameters.whole_or_none("max_leaf_nodes", self.max_leaf_nodes, 1),
            parameters.rows_or_share("min_samples_split", self.min_samples_split, 2, n_rows),
            parameters.rows_or_share("min_samples_leaf", self.min_samples_leaf, 1, n_rows),
            parameters.number("min_weight_fraction_leaf", self.min_weight_fraction_leaf, most=0.5),
            parameters.number("min_impurity_decrease", self.min_impurity_decrease),
        )
        directions = parameters.directions(self.monotonic_cst, dataset.schema)
        n_drawn = parameters.drawn_columns(self.max_features, dataset.matrix.n_columns)
        many_levels = parameters.whole_or_none("many_levels", self.many_levels, 2)
        return Grower(dataset, criterion, stopping, team, directions, n_drawn, seed, many_levels)


def _prune_on_part(grower: Grower, loss: Loss, part: Folds, progress: Progress) -> _Pruned:
    learn, held = part.make(0)
    tree = grower.grow(learn, progress, is_last=True)
    losses = loss.on_rows(tree, grower.dataset, held, grower.team)[:, 0]
    return _Pruned(reduced_error_pruned(tree, losses), part.description)


def _prune_by_folds(
    grower: Grower, loss: Loss, folds: Folds, within_one_error: bool, progress: Progress
) -> _Pruned:
    dataset, n_trees = grower.dataset, folds.n_folds + 1
    tree = grower.grow(dataset.members, progress.part(0, n_trees))
    if tree.n_nodes == 1:
        return _Pruned(tree)
    path = Path.of(tree, loss.training_risk(tree))
    alphas, sums, weights = path.typical_alphas(), np.zeros((2, len(path.alphas))), []
    for index, (learn, held) in enumerate(folds.each(), 1):
        progress.part(index, n_trees).report(0.0)
        fold_tree = grower.grow(learn, progress.part(index, n_trees), index == folds.n_folds)
        fold_path = Path.of(fold_tree, loss.training_risk(fold_tree))
        steps = fold_path.steps_at(alphas)
        for total, by_node in zip(
            sums, loss.on_rows(fold_tree, dataset, held, grower.team).T, strict=True
        ):
            total += fold_path.over_leaves(by_node)[steps]
        weights.append(dataset.weights_of(held))
    estimate = Estimate.of(sums, np.concatenate(weights))
    step = estimate.choose(1.0 if within_one_error else 0.0)
    how = folds.description + (", one-standard-error rule" if within_one_error else "")
    return _Pruned(path.subtree(step), how, path.record(step, estimate))


def _why_no_split(dataset: Dataset, pruning: str | None) -> str:
    target, matrix, members = dataset.target[dataset.members], dataset.matrix, dataset.members
    if (target == target[0]).all():
        kind = "class" if dataset.schema.is_classification else "value"
        return f"the target {dataset.schema.target.name!r} has only one {kind}"
    if pruning:
        return f"no split survived pruning by {pruning}"
    if matrix.is_constant(members):
        return "every column is constant or empty"
    return "the limits on growth allow no split"


class CARTClassifier(Classifier, _CART):
    """A binary classification tree, pruned by cross-validation unless you set its size.

    >>> import branchwise as bw
    >>> table = bw.read("example:penguins")
    >>> tree = bw.CARTClassifier(max_leaf_nodes=3).fit(table.drop("species"), table["species"])
    >>> tree.predict(table.head(1))
    array(['Adelie'], dtype=object)

    Parameters that scikit-learn's trees have keep their meaning. The others are:

    prune
        "auto", "cv" (least held-out loss), "1se" (the smallest tree within a standard error of
        that), "holdout" (reduced-error pruning on `validation_fraction` of the rows) or None.
    prune_loss
        "brier" judges the probabilities; "error" judges the classes, at their `costs`.
    cv
        A number of folds, "time", a scikit-learn splitter or a list of splits.
    costs
        `{true: {predicted: cost}}`. Each leaf then answers with its cheapest class.
    categorical_features
        Names, indices or a mask of numeric columns that hold codes. Text needs no marking.
    many_levels
        A column with more categories than this could win splits by chance alone, so what chance
        would give it is deducted when columns are compared. None compares them as they are.
    identifiers
        "drop" leaves out columns that only identify their row; "keep" does not.
    n_jobs
        Threads. None uses all cores when the work repays it. It never changes the tree.
    """

    def __init__(
        self,
        *,
        criterion: str = "gini",
        prune: str | None = "auto",
        prune_loss: str = "brier",
        cv: Any = None,
        validation_fraction: float = 0.25,
        ccp_alpha: float | None = None,
        max_depth: int | None = None,
        max_leaf_nodes: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        min_impurity_decrease: float = 0.0,
        max_features: Any = None,
        monotonic_cst: Any = None,
        class_weight: Any = None,
        costs: Any = None,
        categorical_features: Any = None,
        many_levels: int | None = 32,
        identifiers: str = "drop",
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self._store(locals())

    def _criterion_and_loss(self, dataset: Dataset) -> tuple[CriterionName, Loss]:
        criterion = parameters.choice("criterion", self.criterion, ("gini", "entropy", "log_loss"))
        loss = parameters.choice("prune_loss", self.prune_loss, ("brier", "error"))
        costs = parameters.cost_matrix(self.costs, dataset.schema)
        return "gini" if criterion == "gini" else "entropy", Loss(loss, costs)


class CARTRegressor(Regressor, _CART):
    """A binary regression tree, pruned by cross-validation unless you set its size.

    >>> import branchwise as bw
    >>> table = bw.read("example:penguins").drop_nulls("body_mass_g")
    >>> X, y = table.drop("body_mass_g"), table["body_mass_g"]
    >>> bw.CARTRegressor(max_leaf_nodes=4).fit(X, y).predict(X.head(1)).round()
    array([4010.])

    `criterion` is "squared_error", "absolute_error" (leaves hold medians) or "poisson", and also
    judges pruning. The other parameters are as for `CARTClassifier`.
    """

    def __init__(
        self,
        *,
        criterion: str = "squared_error",
        prune: str | None = "auto",
        cv: Any = None,
        validation_fraction: float = 0.25,
        ccp_alpha: float | None = None,
        max_depth: int | None = None,
        max_leaf_nodes: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        min_impurity_decrease: float = 0.0,
        max_features: Any = None,
        monotonic_cst: Any = None,
        categorical_features: Any = None,
        many_levels: int | None = 32,
        identifiers: str = "drop",
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self._store(locals())

    def _criterion_and_loss(self, dataset: Dataset) -> tuple[CriterionName, Loss]:
        criterion = parameters.choice(
            "criterion", self.criterion, ("squared_error", "absolute_error", "poisson")
        )
        if criterion == "poisson":
            counts = dataset.target[dataset.members]
            if counts.min() < 0 or not counts.any():
                raise BranchwiseError(
                    f"Poisson regression needs a target that is never negative and not always 0,"
                    f" but {dataset.schema.target.name!r} runs from {counts.min():g} to"
                    f" {counts.max():g}."
                )
        return criterion, Loss(criterion)
