"""From a tree to a small set of overlapping rules, as C5.0 makes them.

Each path is a rule. It loses the conditions that do not earn their place, and then the set that
describes the training rows in the fewest bits is found by hill-climbing.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from branchwise.data.dataset import Dataset
from branchwise.model.model import choose_classes
from branchwise.model.tree import Splits, Tree
from branchwise.runtime.arrays import Array, Bools, Floats, Ints

# Conditions are far from independent, so a rule costs only this share of their bits.
_THEORY_SHARE = 0.23
_MOST_PASSES = 20


class _Rule(NamedTuple):
    steps: tuple[int, ...]  # The nodes whose conditions must all hold.
    answer: int
    covered: Ints
    by_class: Floats
    bits: float

    @property
    def confidence(self) -> float:
        return float((self.by_class[self.answer] + 1) / (self.by_class.sum() + 2))


def rules_from(tree: Tree, dataset: Dataset, members: Ints) -> tuple[tuple[Tree, ...], Floats]:
    """Return the rules, each as a chain, and the class probabilities for rows that meet none."""
    classes, weights = dataset.target[members].astype(np.int64), dataset.weights_of(members)
    columns = {
        int(c): dataset.matrix.array()[members, c].astype(np.float64)
        for c in np.unique(tree.splits.column[~tree.is_leaf])
    }
    bits = {
        column: math.log2(dataset.matrix.n_columns * max(len(np.unique(values)) - 1, 2))
        for column, values in columns.items()
    }
    answers, n_classes = (
        choose_classes(tree.value, dataset.schema.target, None),
        tree.value.shape[1],
    )
    priors = dataset.class_weights(members) / weights.sum()
    found: dict[bytes, _Rule] = {}
    for steps, fails, n_failed in _paths(tree, columns, len(members)):
        answer, costs = (
            int(answers[steps[-1]]),
            np.array([bits[tree.splits.column[tree.parent[s]]] for s in steps]),
        )
        kept, covered = _generalise(fails, n_failed, costs, classes == answer, weights)
        by_class = np.bincount(classes[covered], weights[covered], n_classes)
        rule = _Rule(
            tuple(steps[k] for k in kept),
            answer,
            covered,
            np.asarray(by_class, float),
            costs[kept].sum() - _log_factorial(len(kept)),
        )
        if kept and len(covered) and rule.confidence >= 0.95 * priors[answer]:
            found.setdefault(np.append(covered, answer).tobytes(), rule)
    rules, default = _select(list(found.values()), classes, weights, priors)
    rules.sort(key=lambda rule: (rule.answer, -rule.confidence))
    return tuple(_chain(tree, rule, weights.sum(), priors) for rule in rules), default


def _paths(
    tree: Tree, columns: dict[int, Floats], n_rows: int
) -> Iterator[tuple[list[int], list[Bools], Array]]:
    """Yield each leaf's path, the rows that fail each step, and how many steps each row fails."""
    steps: list[int] = []
    fails: list[Bools] = []
    n_failed, waiting = np.zeros(n_rows, np.int16), list(tree.children(0))
    while waiting:
        node = waiting.pop()
        while len(steps) >= tree.depth[node]:
            steps.pop()
            n_failed -= fails.pop()
        question = _condition(tree, node)
        values = columns[int(question.column[0])]
        if question.is_nominal[0]:
            holds = np.isin(values, question.points)
        else:
            is_low = (
                values < question.points[0]
                if question.is_strict[0]
                else values <= question.points[0]
            )
            holds = is_low if question.point_branch[0] == 0 else ~is_low & ~np.isnan(values)
        steps.append(node)
        fails.append(~holds)
        n_failed += fails[-1]
        waiting += tree.children(node)
        if tree.is_leaf[node]:
            yield steps, fails, n_failed


def _condition(tree: Tree, node: int) -> Splits:
    """Return a split whose branch 0 is for the known values that lead to a node."""
    parent = tree.parent[node]
    split, branch = (
        tree.splits.take(np.array([parent]), np.ones(1, bool)),
        node - tree.first_child[parent],
    )
    points, other = split.points, int(split.other_branch[0] != branch)
    if split.is_nominal[0]:
        points, other = points[split.point_branch == branch], 1
    return split._replace(
        other_branch=np.array([other]),
        missing_branch=np.ones(1, np.int64),
        start=np.array([0, len(points)]),
        points=points,
        point_branch=np.full(len(points), 1 - other),
    )


def _generalise(
    fails: list[Bools], n_failed: Array, bits: Floats, is_right: Bools, weights: Floats
) -> tuple[list[int], Ints]:
    """Drop conditions one at a time. Return those left, and the rows that meet them all."""
    kept, n_failed = list(range(len(fails))), n_failed.copy()
    right_weights = weights * is_right
    base_rate = right_weights.sum() / weights.sum()
    while True:
        near = np.flatnonzero(n_failed <= 1)
        covered, missed = near[n_failed[near] == 0], near[n_failed[near] == 1]
        if len(kept) == 1:
            return kept, covered
        total, right = weights[covered].sum(), right_weights[covered].sum()
        let_in = np.array([fails[index][missed] for index in kept])
        totals, rights = total + let_in @ weights[missed], right + let_in @ right_weights[missed]
        error_rates = (totals - rights + 1) / (totals + 2)
        best = len(kept) - 1 - int(error_rates[::-1].argmin())
        gain = _information(right, total, base_rate, weights.sum())
        is_worse = error_rates[best] > (total - right + 1) / (total + 2)
        if is_worse and _THEORY_SHARE * (bits[kept].sum() - _log_factorial(len(kept))) <= gain:
            return kept, covered
        n_failed -= fails[kept.pop(best)]


def _information(right: float, covered: float, base_rate: float, total: float) -> float:
    """Return the bits saved on a class by knowing whether a row is covered."""

    def bits(part: float, whole: float) -> float:
        return -sum(side * math.log2(side / whole) for side in (part, whole - part) if side > 1e-9)

    in_class = base_rate * total
    return bits(in_class, total) - bits(right, covered) - bits(in_class - right, total - covered)


def _log_factorial(n: float) -> float:
    return math.lgamma(n + 1) / math.log(2)


def _select(
    rules: list[_Rule], classes: Ints, weights: Floats, priors: Floats
) -> tuple[list[_Rule], Floats]:
    """Return the rules that describe the classes most briefly, and the default's probabilities."""
    votes, total = np.zeros((len(classes), len(priors)), np.int64), float(weights.sum())
    strengths = [round(1000 * rule.confidence) for rule in rules]
    is_in, is_covered = np.zeros(len(rules), bool), np.zeros(len(classes), bool)
    # Start with the surest rules that each get some new rows right.
    for index in np.argsort(strengths, kind="stable")[::-1]:
        covered, answer = rules[index].covered, rules[index].answer
        new = covered[~is_covered[covered]]
        if weights[new] @ np.where(classes[new] == answer, 1, -1) > 0:
            is_in[index] = is_covered[covered] = True
            votes[covered, answer] += strengths[index]

    def wrong_weight(rows: Ints, their_votes: Array, default: int) -> float:
        answers = np.where(their_votes.any(axis=1), their_votes.argmax(axis=1), default)
        return float(weights[rows] @ (answers != classes[rows]))

    def length(n_rules: int, rule_bits: float, errors: float) -> float:
        errors = min(max(errors, 0.0), total)
        which = _log_factorial(total) - _log_factorial(errors) - _log_factorial(total - errors)
        theory = _THEORY_SHARE * (rule_bits - _log_factorial(n_rules))
        return (
            theory
            + (which if 2 * errors <= total else 2 * errors)
            + errors * math.log2(max(len(priors) - 1, 1))
        )

    def default_shares() -> Floats:
        is_left = ~votes.any(axis=1)
        left = np.bincount(classes[is_left], weights[is_left], len(priors))
        shares = (left + 1) / (left.sum() + 2) + priors
        return np.asarray(shares / shares.sum())

    for _ in range(_MOST_PASSES):
        # The default is settled last, so a row that no rule covers counts as the commonest class.
        default, has_changed = int(priors.argmax()), False
        errors = wrong_weight(np.arange(len(classes)), votes, default)
        n_rules, rule_bits = (
            int(is_in.sum()),
            sum(rule.bits for rule, used in zip(rules, is_in, strict=True) if used),
        )
        for index in np.argsort(strengths, kind="stable"):
            rule, sign = rules[index], -1 if is_in[index] else 1
            changed = votes[rule.covered]
            added = -wrong_weight(rule.covered, changed, default)
            changed[:, rule.answer] += sign * strengths[index]
            added += wrong_weight(rule.covered, changed, default)
            if length(n_rules + sign, rule_bits + sign * rule.bits, errors + added) < length(
                n_rules, rule_bits, errors
            ):
                votes[rule.covered], is_in[index], has_changed = changed, not is_in[index], True
                n_rules, rule_bits, errors = (
                    n_rules + sign,
                    rule_bits + sign * rule.bits,
                    errors + added,
                )
        if not has_changed:
            break
    return [rule for rule, used in zip(rules, is_in, strict=True) if used], default_shares()


def _chain(tree: Tree, rule: _Rule, total: float, priors: Floats) -> Tree:
    """Return a rule as a tree: branch 0 of each split goes on, and branch 1 abstains."""
    n_steps = len(rule.steps)
    splits = _condition(tree, rule.steps[0])
    for step in rule.steps[1:]:
        splits = splits.joined(_condition(tree, step))
    asking = np.maximum(2 * np.arange(n_steps) - 1, 0)
    n_children, sources = np.zeros((2, 2 * n_steps + 1), np.int64)
    n_children[asking], sources[asking] = 2, np.arange(n_steps)
    value, weight, n_rows = (
        np.zeros((len(n_children), len(priors))),
        np.zeros(len(n_children)),
        np.zeros_like(n_children),
    )
    others = (rule.by_class + 1) * (np.arange(len(priors)) != rule.answer)
    value[-2] = (1 - rule.confidence) * others / max(others.sum(), 1e-300)
    value[-2, rule.answer] = rule.confidence
    value[0], weight[0], weight[-2], n_rows[-2] = (
        priors,
        total,
        rule.by_class.sum(),
        len(rule.covered),
    )
    return Tree(
        n_children,
        splits.take(sources, n_children > 0),
        n_rows,
        weight,
        np.zeros(len(weight)),
        value,
    )
