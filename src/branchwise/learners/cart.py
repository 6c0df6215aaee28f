"""Classification and regression trees (Breiman, Friedman, Olshen and Stone 1984)."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import Bunch

from branchwise.data.dataset import Dataset
from branchwise.data.tables import as_table
from branchwise.errors import BranchwiseError, counted, notice
from branchwise.growth.binary import Binary
from branchwise.growth.grower import Grower
from branchwise.growth.recipe import CriterionName, Recipe, Stopping
from branchwise.growth.splitters import Splitter
from branchwise.growth.surrogates import WithSurrogates
from branchwise.learners import parameters
from branchwise.learners.base import Classifier, Regressor, SingleTree
from branchwise.learners.folds import Folds, Sampling, for_pruning, held_out_part, make_folds
from branchwise.learners.losses import Loss
from branchwise.learners.pruning import Estimate, Path, reduced_error_pruned
from branchwise.model.model import Model, PruningStep
from branchwise.model.tree import Tree
from branchwise.runtime.arrays import Floats, Ints
from branchwise.runtime.progress import Progress, current_progress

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
    surrogates: int
    cp: float | None

    def _plan(self, dataset: Dataset) -> "_Plan":
        raise NotImplementedError

    def cost_complexity_pruning_path(self, X: Any, y: Any, sample_weight: Any = None) -> Any:
        """Return the unpruned tree's path: `ccp_alphas`, `impurities` and `n_leaves`.

        Links of equal strength go in one step, so no alpha is repeated.
        """
        plan = self._plan(self._prepare(as_table(X), y, sample_weight))
        with self._growing(
            plan.dataset, self._recipe(plan, parameters.seed(self.random_state))
        ) as grower:
            tree = plan.grow(grower, plan.dataset.members, current_progress(), is_last=True)
        path = plan.path(tree)
        return Bunch(ccp_alphas=path.alphas, impurities=path.risks, n_leaves=path.n_leaves())

    def _learn(self, dataset: Dataset, sampling: Sampling) -> Model:
        plan, method, progress = (
            self._plan(dataset),
            self._pruning_method(sampling),
            current_progress(),
        )
        with self._growing(plan.dataset, self._recipe(plan, sampling.seed)) as grower:
            if method is None:
                pruned = _Pruned(
                    plan.grow(grower, dataset.members, progress, is_main=True, is_last=True)
                )
            elif method == "holdout":
                share = parameters.share("validation_fraction", self.validation_fraction)
                part = held_out_part(*for_pruning(self.cv, sampling), share)
                pruned = _prune_on_part(grower, plan, part, progress)
            else:
                is_large = self.prune == "auto" and len(dataset.members) > MOST_ROWS_FOR_TEN_FOLDS
                folds = make_folds(*for_pruning(self.cv, sampling), 3 if is_large else 10)
                pruned = _prune_by_folds(grower, plan, folds, method == "1se", progress)
        tree, how, steps = self._pruned_by_price(pruned, plan)
        return self._single(
            dataset, tree, plan.criterion, plan.loss.costs, pruning=how, pruning_path=steps
        )

    def _pruned_by_price(self, pruned: _Pruned, plan: "_Plan") -> _Pruned:
        alpha = 0.0 if self.ccp_alpha is None else parameters.number("ccp_alpha", self.ccp_alpha)
        if not alpha and self.cp is None:
            return pruned
        risk = plan.loss.training_risk(pruned.tree)
        path, how = Path.of(pruned.tree, risk, is_exact=self.cp is None), f"alpha {alpha:g}"
        if self.cp is not None and parameters.number("cp", self.cp) * path.risks[-1] >= alpha:
            alpha, how = self.cp * path.risks[-1], f"cp {self.cp:g}"
        step = int(path.steps_at(alpha))
        how = " and ".join(filter(None, (pruned.how, how)))
        own = [each for each in path.record(step, None) if each.alpha >= path.alphas[step]]
        steps = pruned.path or (own[0]._replace(alpha=alpha), *own[1:])
        return _Pruned(path.subtree(step), how, steps)

    def _holds_out_rows(self) -> bool:
        has_size = any(size is not None for size in (self.ccp_alpha, self.cp, self.max_leaf_nodes))
        return (
            self.prune is not None
            and self.max_depth != 0
            and not (self.prune == "auto" and has_size)
        )

    def _pruning_method(self, sampling: Sampling) -> str | None:
        method: str | None = parameters.choice(
            "prune", self.prune, ("auto", "cv", "1se", "holdout", None)
        )
        if not self._holds_out_rows():
            return None
        if method != "auto":
            return method
        if len(sampling.members) < FEWEST_ROWS_TO_PRUNE and self.cv is None:
            notice(
                f"With only {counted(len(sampling.members), 'row')}, there are too few to"
                " cross-validate, so the tree is not pruned and may fit noise."
            )
            return None
        return "cv"

    def _recipe(self, plan: "_Plan", seed: int) -> Recipe:
        dataset, n_rows = plan.dataset, len(plan.dataset.members)
        stopping = Stopping(
            parameters.whole_or_none("max_depth", self.max_depth, 0),
            parameters.whole_or_none("max_leaf_nodes", self.max_leaf_nodes, 1),
            parameters.rows_or_share("min_samples_split", self.min_samples_split, 2, n_rows),
            parameters.rows_or_share("min_samples_leaf", self.min_samples_leaf, 1, n_rows),
            parameters.number("min_weight_fraction_leaf", self.min_weight_fraction_leaf, most=0.5),
            parameters.number("min_impurity_decrease", self.min_impurity_decrease),
        )
        directions = parameters.directions(self.monotonic_cst, dataset.schema)
        many_levels = parameters.whole_or_none("many_levels", self.many_levels, 2) or np.inf
        n_surrogates = min(
            parameters.whole("surrogates", self.surrogates, 0), dataset.matrix.n_columns
        )
        if n_surrogates and (plan.criterion == "absolute_error" or directions.any()):
            raise BranchwiseError(
                "Surrogates cannot go with absolute error or monotonic constraints."
            )
        if directions.any() and plan.growth_weights is not None:
            raise BranchwiseError("monotonic_cst cannot go with costs when prune_loss is 'error'.")

        def make_splitter(searched: Dataset) -> Splitter:
            is_handicapped = np.array(
                [len(c.labels) > many_levels for c in searched.schema.columns]
            )
            if not n_surrogates:
                return Binary(is_handicapped)
            weights = np.empty(0) if plan.case_weights is None else plan.case_weights
            place_of = {name: index for index, name in enumerate(dataset.schema.names)}
            sources = np.array([place_of[name] for name in searched.schema.names])
            return WithSurrogates(is_handicapped, n_surrogates, sources, weights)

        return Recipe(
            plan.criterion,
            make_splitter,
            stopping,
            gaps="surrogates" if n_surrogates else "side",
            cuts="below midpoint" if n_surrogates else "midpoint",
            n_surrogates=n_surrogates,
            directions=directions if directions.any() else None,
            n_drawn_columns=parameters.drawn_columns(self.max_features, dataset.matrix.n_columns),
            seed=seed,
        )


class _Plan(NamedTuple):
    dataset: Dataset  # Weighted by any priors.
    criterion: CriterionName
    loss: Loss
    case_weights: Floats | None  # Not weighted by priors.
    growth_weights: Floats | None = None  # If they are not the dataset's.

    def grow(self, grower: Grower, members: Ints, progress: Progress, **roles: bool) -> Tree:
        return grower.grow(members, progress, weights=self.growth_weights, is_usable=None, **roles)

    def path(self, tree: Tree) -> Path:
        return Path.of(tree, self.loss.training_risk(tree))


def _prune_on_part(grower: Grower, plan: _Plan, part: Folds, progress: Progress) -> _Pruned:
    learn, held = part.make(0)
    tree = plan.grow(grower, learn, progress, is_main=True, is_last=True)
    losses = plan.loss.on_rows(tree, plan.dataset, held, grower.team)[:, 0]
    return _Pruned(reduced_error_pruned(tree, losses), part.description)


def _prune_by_folds(
    grower: Grower, plan: _Plan, folds: Folds, within_one_error: bool, progress: Progress
) -> _Pruned:
    dataset, n_trees = plan.dataset, folds.n_folds + 1
    tree = plan.grow(grower, dataset.members, progress.part(0, n_trees), is_main=True)
    if tree.n_nodes == 1:
        return _Pruned(tree)
    path = plan.path(tree)
    alphas, sums, weights = path.typical_alphas(), np.zeros((2, len(path.alphas))), []
    for index, (learn, held) in enumerate(folds.each(), 1):
        part = progress.part(index, n_trees)
        part.report(0.0)
        fold = plan.path(plan.grow(grower, learn, part, is_last=index == folds.n_folds))
        steps, losses = (
            fold.steps_at(alphas),
            plan.loss.on_rows(fold.tree, dataset, held, grower.team),
        )
        sums += [fold.over_leaves(by_node)[steps] for by_node in losses.T]
        weights.append(dataset.weights_of(held))
        del fold, losses
    estimate = Estimate.of(sums, np.concatenate(weights))
    step = estimate.choose(1.0 if within_one_error else 0.0)
    how = folds.description + (", one-standard-error rule" if within_one_error else "")
    return _Pruned(path.subtree(step), how, path.record(step, estimate))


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
    cp
        The price of a leaf as a share of the root's risk, as in rpart.
    priors
        `{class: probability}`, in place of the classes' shares of the rows.
    surrogates
        If above 0, gaps follow up to this many surrogate splits, and not a learned direction.
    forced_splits
        The first splits: a column or `(column, cut)`; a list of them by depth; or a dict by path.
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
        cp: float | None = None,
        max_depth: int | None = None,
        max_leaf_nodes: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        min_impurity_decrease: float = 0.0,
        max_features: Any = None,
        monotonic_cst: Any = None,
        class_weight: Any = None,
        priors: Any = None,
        costs: Any = None,
        surrogates: int = 0,
        forced_splits: Any = None,
        categorical_features: Any = None,
        many_levels: int | None = 32,
        identifiers: str = "drop",
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self._store(locals())

    def _plan(self, dataset: Dataset) -> _Plan:
        name = parameters.choice("criterion", self.criterion, ("gini", "entropy", "log_loss"))
        costs = parameters.cost_matrix(self.costs, dataset.schema.target)
        loss = Loss(
            parameters.choice("prune_loss", self.prune_loss, ("brier", "error")),
            dataset.schema.target,
            costs,
        )
        weighted, altered = dataset, None
        if self.priors is not None:
            priors, totals = parameters.priors(self.priors, dataset.schema), dataset.class_weights()
            factors = np.divide(priors, totals, out=np.zeros(len(totals)), where=totals > 0)
            weighted = replace(dataset, weights=dataset.reweighted(factors))
        if costs is not None and loss.name == "error":
            # Breiman's altered priors: a class counts for as much as its errors cost.
            altered = weighted.reweighted(parameters.error_costs(costs))
        return _Plan(
            weighted, "gini" if name == "gini" else "entropy", loss, dataset.weights, altered
        )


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
        cp: float | None = None,
        max_depth: int | None = None,
        max_leaf_nodes: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        min_impurity_decrease: float = 0.0,
        max_features: Any = None,
        monotonic_cst: Any = None,
        surrogates: int = 0,
        forced_splits: Any = None,
        categorical_features: Any = None,
        many_levels: int | None = 32,
        identifiers: str = "drop",
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self._store(locals())

    def _plan(self, dataset: Dataset) -> _Plan:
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
        return _Plan(dataset, criterion, Loss(criterion, dataset.schema.target), dataset.weights)
