"""What makes a split good: each criterion summarises a node and sweeps an ordering of its cells."""

import math
from typing import NamedTuple, Protocol

import numpy as np

from branchwise.growth.state import (
    NONE,
    POSITION_BITS,
    Record,
    Rows,
    rank_changes_after,
    rounded,
)
from branchwise.runtime.arrays import Floats, Indices, Ints
from branchwise.runtime.compiling import dispatched, inlined, subroutine


class Cuts(NamedTuple):
    """Cuts to try: after each of `cells[first:stop]` whose rank differs from the next cell's."""

    cells: Ints
    first: int
    stop: int
    is_weighted: bool  # If not, every cell weighs 1, which saves a sweep from looking.
    direction: int
    gain_to_beat: float


class Criterion(Protocol):
    def summarise(self, rows: Rows, node: Record) -> None:
        """Set the node's weight, value, risk (0 if pure) and n_labels, and fill its `rows`."""

    def sweep(self, rows: Rows, node: Record, cuts: Cuts) -> tuple[float, int]:
        """Return the best rounded gain and its last left cell, or NONE if no cut beats the gain."""

    def most_levels_to_enumerate(self, node: Record) -> int:
        """Return up to how many levels every subset is tried; 0 if their means order them."""


summarise = dispatched(Criterion.summarise)
sweep = dispatched(Criterion.sweep)
most_levels_to_enumerate = dispatched(Criterion.most_levels_to_enumerate)


@inlined
def keeps_direction(node: Record, direction: int, left: float, right: float) -> bool:
    return bool(
        direction == 0
        or (
            direction * (right - left) >= 0
            and node["lowest"] <= min(left, right)
            and max(left, right) <= node["highest"]
        )
    )


class Means(NamedTuple):
    """Squared error and Poisson deviance. Gini for two classes is twice the squared error."""

    target: Floats
    row_weight: Floats
    is_poisson: bool

    def summarise(self, rows: Rows, node: Record) -> None:
        members = rows.row[node["start"] : node["end"]]
        weights, values = rows.weight[node["start"] :], rows.value[node["start"] :]
        # Measuring from one of the values keeps an offset out of the sums, and a pure node exact.
        origin = self.target[members[0]]
        node_weight = total = 0.0
        for index in range(len(members)):
            weight = self.row_weight[members[index]] if rows.is_weighted else 1.0
            distance = self.target[members[index]] - origin
            weights[index], values[index] = weight, distance
            node_weight += weight
            total += weight * distance
        shift = total / node_weight
        mean, risk = origin + shift, 0.0
        for index in range(len(members)):
            distance = values[index] - shift
            values[index] = weights[index] * distance
            if not self.is_poisson:
                risk += values[index] * distance
            elif mean > 0:
                risk += weights[index] * mean * _poisson_excess(distance / mean)
        node["weight"], node["value"], node["risk"], node["n_labels"] = node_weight, mean, risk, 1

    def sweep(self, rows: Rows, node: Record, cuts: Cuts) -> tuple[float, int]:
        cells, total_weight, mean = cuts.cells, node["weight"], node["value"]
        best_gain, best_index = cuts.gain_to_beat, NONE
        # A Poisson gain is at most the squared error's over the mean, so one test screens both.
        scale = (mean if self.is_poisson else 1.0) / total_weight
        bar = best_gain * scale
        left_weight = left_sum = 0.0
        for index in range(cuts.stop):
            position = cells[index] & POSITION_BITS
            left_weight += rows.weight[position] if cuts.is_weighted else 1.0
            left_sum += rows.value[position]
            right_weight = total_weight - left_weight
            if left_sum * left_sum <= bar * left_weight * right_weight:
                continue
            if index < cuts.first or not rank_changes_after(cells, index):
                continue
            left_shift, right_shift = left_sum / left_weight, -left_sum / right_weight
            if not self.is_poisson:
                gain = left_sum * (left_shift - right_shift)
            elif min(left_shift, right_shift) > -mean * (1 - 1e-11):
                gain = mean * (
                    left_weight * _poisson_excess(left_shift / mean)
                    + right_weight * _poisson_excess(right_shift / mean)
                )
            else:  # A leaf of zeros would call any later count impossible.
                continue
            gain = rounded(gain, node["risk"])
            if gain > best_gain and keeps_direction(
                node, cuts.direction, mean + left_shift, mean + right_shift
            ):
                best_gain, best_index, bar = gain, index, gain * scale
        return best_gain, best_index

    def most_levels_to_enumerate(self, node: Record) -> int:
        return 0


@subroutine
def _poisson_excess(change: float) -> float:
    """Return half the Poisson deviance of a count of 1 + `change` from a mean of 1."""
    if abs(change) < 1e-3:  # The series avoids subtracting two nearly equal numbers.
        return change * change * (1 / 2 - change * (1 / 6 - change * (1 / 12 - change / 20)))
    return (1 + change) * math.log(1 + change) - change if change > -1 else 1.0


class Classes(NamedTuple):
    """Gini impurity, or entropy in bits, for any number of classes."""

    target: Indices
    row_weight: Floats
    is_entropy: bool
    n_log_n: Floats  # By whole weight. Empty if some weight is not whole.
    label_of_class: Indices  # These three, one element a class, belong to one thread.
    left: Floats
    terms: Floats

    def summarise(self, rows: Rows, node: Record) -> None:
        members = rows.row[node["start"] : node["end"]]
        weights, labels = rows.weight[node["start"] :], rows.label[node["start"] :]
        label_weights, class_weights = rows.label_weight[node["start"] :], self.left
        class_weights[:] = 0.0
        for index in range(len(members)):
            weights[index] = self.row_weight[members[index]] if rows.is_weighted else 1.0
            labels[index] = self.target[members[index]]
            class_weights[labels[index]] += weights[index]
        node_weight, n_labels = 0.0, 0
        for class_ in range(len(class_weights)):
            if class_weights[class_] > 0:
                self.label_of_class[class_] = n_labels
                label_weights[n_labels] = class_weights[class_]
                node_weight += class_weights[class_]
                n_labels += 1
        if n_labels < len(class_weights):
            for index in range(len(members)):
                labels[index] = self.label_of_class[labels[index]]
        risk = 0.0
        for label in range(n_labels):
            share = label_weights[label] / node_weight
            risk += label_weights[label] * (-math.log2(share) if self.is_entropy else 1 - share)
        node["weight"], node["risk"], node["n_labels"] = node_weight, risk, n_labels
        node["value"] = class_weights[-1] / node_weight

    def sweep(self, rows: Rows, node: Record, cuts: Cuts) -> tuple[float, int]:
        totals = rows.label_weight[node["start"] : node["start"] + node["n_labels"]]
        left = self.left[: len(totals)]
        left[:] = 0.0
        if self.is_entropy:
            return _sweep_entropy(rows, node, cuts, totals, left, self.terms, self.n_log_n)
        return _sweep_gini(rows, node, cuts, totals, left)

    def most_levels_to_enumerate(self, node: Record) -> int:
        return 10 if node["n_labels"] > 2 else 0


@inlined
def _sweep_gini(
    rows: Rows, node: Record, cuts: Cuts, totals: Floats, left: Floats
) -> tuple[float, int]:
    cells, total_weight = cuts.cells, node["weight"]
    best_gain, best_index = cuts.gain_to_beat, NONE
    # The gain is |left - left_weight * shares|² * total_weight / (left_weight * right_weight).
    # Expanded, that square takes O(1) a row but cancels, so it only screens.
    purity = 1 - node["risk"] / total_weight
    bar, twice_inverse = best_gain / total_weight, 2 / total_weight
    left_weight = left_squares = overlap = 0.0
    for index in range(cuts.stop):
        position = cells[index] & POSITION_BITS
        label = rows.label[position]
        weight = rows.weight[position] if cuts.is_weighted else 1.0
        before = left[label]
        left[label] = before + weight
        left_weight += weight
        left_squares += weight * (before + before + weight)
        overlap += weight * totals[label]
        right_weight = total_weight - left_weight
        needed = overlap * twice_inverse - left_weight * purity + bar * right_weight
        if left_squares <= left_weight * needed:
            continue
        if index < cuts.first or not rank_changes_after(cells, index):
            continue
        spread, left_share = 0.0, left_weight / total_weight
        for other in range(len(totals)):
            excess = left[other] - left_share * totals[other]
            spread += excess * excess
        gain = rounded(spread / (left_share * right_weight), node["risk"])
        if gain > best_gain and _classes_keep_direction(node, cuts, totals, left, left_weight):
            best_gain, best_index, bar = gain, index, gain / total_weight
    return best_gain, best_index


@inlined
def _sweep_entropy(
    rows: Rows,
    node: Record,
    cuts: Cuts,
    totals: Floats,
    left: Floats,
    terms: Floats,
    n_log_n: Floats,
) -> tuple[float, int]:
    cells, total_weight, risk = cuts.cells, node["weight"], node["risk"]
    best_gain, best_index = cuts.gain_to_beat, NONE
    left_weight = sum_of_terms = 0.0
    for label in range(len(totals)):
        terms[label] = _times_log(totals[label], n_log_n)
        sum_of_terms += terms[label]
    for index in range(cuts.stop):
        position = cells[index] & POSITION_BITS
        label = rows.label[position]
        weight = rows.weight[position] if cuts.is_weighted else 1.0
        left_weight += weight
        moved = left[label] = left[label] + weight
        term = _times_log(moved, n_log_n) + _times_log(totals[label] - moved, n_log_n)
        sum_of_terms += term - terms[label]
        terms[label] = term
        sides = _times_log(left_weight, n_log_n) + _times_log(total_weight - left_weight, n_log_n)
        if risk + sum_of_terms - sides <= best_gain:
            continue
        if index < cuts.first or not rank_changes_after(cells, index):
            continue
        # The running sum drifts, so it only screens.
        sum_of_terms = 0.0
        for other in range(len(totals)):
            sum_of_terms += terms[other]
        gain = rounded(risk + sum_of_terms - sides, risk)
        if gain > best_gain and _classes_keep_direction(node, cuts, totals, left, left_weight):
            best_gain, best_index = gain, index
    return best_gain, best_index


@inlined
def _times_log(weight: float, n_log_n: Floats) -> float:
    if len(n_log_n):
        return float(n_log_n[np.uint32(weight)])
    return weight * math.log2(weight) if weight > 0 else 0.0


@inlined
def _classes_keep_direction(
    node: Record, cuts: Cuts, totals: Floats, left: Floats, left_weight: float
) -> bool:
    right_share = (totals[-1] - left[-1]) / (node["weight"] - left_weight)
    return keeps_direction(node, cuts.direction, left[-1] / left_weight, right_share)
