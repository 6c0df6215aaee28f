"""C4.5's pruning: by a pessimistic estimate of errors, with subtree raising (Quinlan 1993)."""

import math
from dataclasses import replace
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from branchwise.data.dataset import Dataset
from branchwise.data.matrix import Matrix, value_at
from branchwise.model.routing import Questions, branch_taken
from branchwise.model.tree import SHARED, Tree, breadth_first
from branchwise.runtime.arrays import Array, Bools, Floats, Ints
from branchwise.runtime.compiling import inlined, kernel, signed, subroutine, unsigned

_NONE = -1
_SLACK = 1e-6
# A smaller tree wins if it is estimated to make no more than this many more errors.
_ALLOWANCE = 0.1

_CASE = np.dtype([("row", np.uint32), ("class", np.uint32), ("weight", np.float64)], align=True)
_ENTERING, _CHILDREN_DONE, _TRIAL_DONE = range(3)
# A visit to a node with some cases. On a trial they only pass through, and nothing is pruned.
_VISIT = np.dtype(
    [
        *(
            (name, np.int64)
            for name in ("node", "start", "end", "free", "caller", "stage", "is_trial")
        ),
        *((name, np.float64) for name in ("weight", "as_leaf", "as_split", "if_raised")),
        *((name, np.float64) for name in ("light_weight", "light_errors")),
    ],
    align=True,
)


class Pessimism(NamedTuple):
    confidence: float
    z: float
    raises: bool
    # C5.0 pools the errors of branches lighter than this, and raises more sparingly. 0 for C4.5.
    light_weight: float

    @staticmethod
    def at(confidence: float, raises: bool, light_weight: float = 0.0) -> "Pessimism":
        return Pessimism(confidence, NormalDist().inv_cdf(1 - confidence), raises, light_weight)


class _Shape(NamedTuple):
    """The tree as it is being pruned. A node that is raised into takes over another's split."""

    source: Ints
    first_child: Ints
    n_children: Ints
    weight: Floats
    is_prunable: Bools


def training_errors(tree: Tree) -> Floats:
    return np.asarray(tree.weight * (1 - tree.value.max(axis=1)))


def without_useless_subtrees(tree: Tree, least_saving: Floats | float) -> Tree:
    """Collapse each subtree that saves no more training errors than this."""
    errors = training_errors(tree)
    saved = errors - tree.totals_from_leaves(errors * tree.is_leaf)
    return tree.collapsed((saved <= least_saving) & tree.is_prunable())


def pessimistically_pruned(
    tree: Tree, dataset: Dataset, members: Ints, pessimism: Pessimism
) -> Tree:
    """Return the pruned tree. Of its summaries, only the weights are right."""
    n_cases, n_branches = len(members), int(tree.n_children.max())
    visits = np.empty(2 * tree.n_nodes + 2, _VISIT)
    room: tuple[Floats, Ints, Floats] = (
        np.empty(len(dataset.schema.target.labels)),
        np.empty(n_branches, np.int64),
        np.empty(n_branches),
    )
    arrays = (
        np.arange(tree.n_nodes),
        tree.first_child,
        tree.n_children,
        tree.weight,
        tree.is_prunable(),
    )
    size, spare, branches = n_cases, np.empty(n_cases, _CASE), np.empty(n_cases, np.int32)
    while True:
        cases = np.empty(size, _CASE)
        cases["row"][:n_cases], cases["class"][:n_cases] = members, dataset.target[members]
        cases["weight"][:n_cases] = dataset.weights_of(members)
        shape = _Shape._make(array.copy() for array in arrays)
        if _prune(
            shape,
            Questions.of(tree),
            dataset.matrix,
            pessimism,
            cases,
            visits,
            spare,
            branches,
            *room,
        ):
            break
        size *= 4  # Shared rows need more room.
    order = breadth_first(shape.first_child, shape.n_children)
    return replace(
        tree.of_nodes(shape.source[order], shape.n_children[order]), weight=shape.weight[order]
    )


@subroutine
def estimated_errors(weight: float, errors: float, pessimism: Pessimism) -> float:
    """Return the upper confidence limit on the errors of a leaf."""
    if weight <= 0:
        return 0.0
    seen, z = max(errors, 1.0), pessimism.z
    if seen + 0.5 >= weight:
        extra = max(weight - seen, 0.0) * (0.67 if pessimism.light_weight else 1.0)
    else:
        rate = (seen + 0.5) / weight
        margin = z * math.sqrt(rate * (1 - rate) / weight + z * z / (4 * weight * weight))
        extra = weight * (rate + z * z / (2 * weight) + margin) / (1 + z * z / weight) - seen
    if errors < 1:  # The normal approximation is poor here, and the limit for no errors is exact.
        without_errors = weight * (1 - pessimism.confidence ** (1 / weight))
        extra = without_errors + errors * (extra - without_errors)
    return errors + extra


@kernel
def _prune(
    shape: _Shape,
    questions: Questions,
    matrix: Matrix,
    pessimism: Pessimism,
    cases: Array,
    visits: Array,
    spare: Array,
    branches: Array,
    class_weights: Floats,
    sizes: Ints,
    shares: Floats,
) -> bool:
    """Prune from the leaves up. Return False if `cases` is too short."""
    _begin(visits[0], 0, 0, len(spare), len(spare), _NONE, False)
    n_visits = 1
    while n_visits:
        index = n_visits - 1
        visit = visits[index]
        node, own = visit["node"], cases[visit["start"] : visit["end"]]
        first, n_children, errors = shape.first_child[node], shape.n_children[node], 0.0
        if visit["stage"] == _ENTERING:
            # On a trial, only the leaves' errors count.
            passes_through = visit["is_trial"] and n_children > 0
            weight, errors = _weigh(own[: 0 if passes_through else len(own)], class_weights)
            visit["weight"], visit["as_leaf"] = weight, estimated_errors(weight, errors, pessimism)
            visit["as_split"] = visit["light_weight"] = visit["light_errors"] = 0.0
            if not visit["is_trial"]:
                shape.weight[node] = weight
            if n_children and len(own):
                counts, parts = sizes[:n_children], shares[:n_children]
                n_shared = _ask(questions, shape.source[node], matrix, own, branches, counts, parts)
                start = visit["free"] if n_shared else visit["start"]
                n_needed = len(own) + n_shared * (n_children - 1)
                if start + n_needed > len(cases):
                    return False
                for branch in range(n_children):
                    end = start + counts[branch] + n_shared * (parts[branch] > 0)
                    free = visit["free"] + n_needed * (n_shared > 0)
                    _begin(
                        visits[n_visits + branch],
                        first + branch,
                        start,
                        end,
                        free,
                        index,
                        visit["is_trial"],
                    )
                    counts[branch], start = start, end
                _deal(own, spare, branches, counts, parts, cases)
                visit["stage"], n_visits = _CHILDREN_DONE, n_visits + n_children
                continue
            result = visit["as_leaf"]
            if not visit["is_trial"]:
                shape.n_children[node] = 0
        else:
            pooled = estimated_errors(visit["light_weight"], visit["light_errors"], pessimism)
            result = visit["as_split"] + pooled
            if not visit["is_trial"] and shape.is_prunable[node]:
                raised = _branch_to_raise(shape, questions, node, pessimism)
                if visit["stage"] == _CHILDREN_DONE:
                    visit["stage"], visit["if_raised"] = _TRIAL_DONE, np.inf
                    if raised != _NONE:
                        _begin(
                            visits[n_visits],
                            raised,
                            visit["start"],
                            visit["end"],
                            visit["free"],
                            index,
                            True,
                        )
                        n_visits += 1
                        continue
                if visit["as_leaf"] <= min(result, visit["if_raised"]) + _ALLOWANCE + _SLACK:
                    shape.n_children[node], result = 0, visit["as_leaf"]
                elif visit["if_raised"] <= result + _ALLOWANCE + _SLACK:
                    shape.source[node], shape.first_child[node] = (
                        shape.source[raised],
                        shape.first_child[raised],
                    )
                    shape.n_children[node], visit["stage"] = shape.n_children[raised], _ENTERING
                    continue
        n_visits -= 1
        if visit["caller"] != _NONE:
            caller = visits[visit["caller"]]
            if caller["stage"] == _TRIAL_DONE:
                caller["if_raised"] = result
            elif visit["stage"] == _ENTERING and visit["weight"] < pessimism.light_weight:
                caller["light_weight"] += visit["weight"]
                caller["light_errors"] += errors
            else:
                caller["as_split"] += result
    return True


@inlined
def _begin(
    visit: Array, node: int, start: int, end: int, free: int, caller: int, is_trial: int
) -> None:
    visit["node"], visit["start"], visit["end"], visit["free"] = node, start, end, free
    visit["caller"], visit["stage"], visit["is_trial"] = caller, _ENTERING, is_trial


@inlined
def _weigh(cases: Array, class_weights: Floats) -> tuple[float, float]:
    """Return the cases' weight, and how much of it is outside their commonest class."""
    class_weights[:] = 0.0
    for index in range(len(cases)):
        class_weights[cases[index]["class"]] += cases[index]["weight"]
    total = largest = 0.0
    for weight in class_weights:
        total, largest = total + weight, max(largest, weight)
    return total, total - largest


@inlined
def _ask(
    questions: Questions,
    split: int,
    matrix: Matrix,
    cases: Array,
    branches: Array,
    counts: Ints,
    shares: Floats,
) -> int:
    """Find each case's branch, and each branch's count and share. Return the cases to be shared."""
    splits, n_second, n_shared = questions.splits, 0, 0
    if len(counts) == 2 and not (splits.is_nominal[split] or splits.is_strict[split]):
        column, cut = splits.column[split], splits.points[splits.start[split]]
        for index in range(len(cases)):
            value = value_at(matrix, signed(cases[index]["row"]), column)
            branches[index] = value > cut
            n_second, n_shared = n_second + (value > cut), n_shared + (value != value)
        if n_shared == 0:
            counts[0], counts[1] = len(cases) - n_second, n_second
            return 0
    counts[:], shares[:] = 0, 0.0
    n_shared, known_weight = 0, 0.0
    for index in range(len(cases)):
        branch = branch_taken(questions, split, matrix, signed(cases[index]["row"]))
        branches[index] = branch
        if branch == SHARED:
            n_shared += 1
        else:
            counts[unsigned(branch)] += 1
            shares[unsigned(branch)] += cases[index]["weight"]
            known_weight += cases[index]["weight"]
    for branch in range(len(shares)):
        shares[branch] = shares[branch] / known_weight if known_weight else 1 / len(shares)
    return n_shared


@inlined
def _deal(
    own: Array, spare: Array, branches: Array, filled: Ints, shares: Floats, cases: Array
) -> None:
    for index in range(len(own)):
        spare[index] = own[index]
    for index in range(len(own)):
        if branches[index] != SHARED:
            cases[unsigned(filled[unsigned(branches[index])])] = spare[index]
            filled[unsigned(branches[index])] += 1
            continue
        for branch in range(len(shares)):
            if shares[branch] > 0:
                cases[filled[branch]] = spare[index]
                cases[filled[branch]]["weight"] *= shares[branch]
                filled[branch] += 1


@inlined
def _branch_to_raise(shape: _Shape, questions: Questions, node: int, pessimism: Pessimism) -> int:
    """Return the last of the heaviest children, if raising it could differ from making a leaf."""
    splits, heaviest, most = questions.splits, _NONE, 0.0
    column = splits.column[shape.source[node]]
    for child in range(shape.first_child[node], shape.first_child[node] + shape.n_children[node]):
        if pessimism.light_weight:
            is_retest = (
                splits.column[shape.source[child]] == column
                and not splits.is_nominal[shape.source[node]]
            )
            if (
                is_retest
                or not shape.n_children[child]
                or shape.weight[child] < 0.1 * shape.weight[node]
            ):
                continue
        if shape.weight[child] > most - _SLACK:
            heaviest, most = child, shape.weight[child]
    return (
        heaviest if pessimism.raises and heaviest != _NONE and shape.n_children[heaviest] else _NONE
    )
