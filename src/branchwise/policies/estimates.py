"""The mean of an amount over held-out rows, with its interval."""

from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from branchwise.runtime.arrays import Floats, Ints

CONFIDENCE = 0.95


class Estimate(NamedTuple):
    """An amount for each row, and its 95% interval."""

    value: float
    low: float
    high: float

    def times(self, sign: int) -> "Estimate":
        low, high = sorted((sign * self.low + 0.0, sign * self.high + 0.0))
        return Estimate(sign * self.value + 0.0, low, high)


class Sample(NamedTuple):
    """Which held-out rows are independent of each other.

    Each group is, or else each row. Whole weights count as that many rows.
    """

    weights: Floats
    groups: Ints | None

    def estimate(self, amounts: Floats, least: float, most: float) -> Estimate:
        """Return the mean of amounts that can lie from `least` to `most`.

        The interval is Student's, after adding one row at each of those ends, as Agresti and Coull
        do for a share. Without them, a rare loss that these rows lack would leave it too narrow.
        """
        weights, total = self.weights, self.weights.sum()
        mean = float((weights * amounts).sum() / total)
        is_counted = self.groups is None and bool((weights == weights.round()).all())
        n_rows = total if is_counted else len(weights)
        ends, end_weight = np.array([least, most]), total / n_rows
        centre = (total * mean + end_weight * ends.sum()) / (total + 2 * end_weight)
        errors = weights * (amounts - centre)
        if self.groups is not None:
            errors = np.bincount(np.unique(self.groups, return_inverse=True)[1], errors)
        squares = (errors * (amounts - centre if is_counted else errors)).sum()
        squares += end_weight**2 * ((ends - centre) ** 2).sum()
        n_units = n_rows if is_counted else len(errors)
        error = np.sqrt(squares * (n_units + 2) / (n_units + 1)) / (total + 2 * end_weight)
        reach = stdtrit(max(n_units - 1, 1), (1 + CONFIDENCE) / 2) * error
        low, high = max(centre - reach, least), min(centre + reach, most)
        return Estimate(mean, float(min(low, mean)), float(max(high, mean)))
