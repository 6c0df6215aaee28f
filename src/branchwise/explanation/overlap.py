"""Noticing that rows which are given as new include many that a model learned from.

A model keeps no rows, but it keeps how many reached each leaf. New rows stray from those counts by
chance, and rows that it learned from stray less. The more leaves there are, the more such rows
flatter it, and the plainer they are.
"""

from dataclasses import replace

import numpy as np
from scipy.special import gammainc

from branchwise.data.dataset import Dataset
from branchwise.model.model import Model
from branchwise.model.summaries import class_totals
from branchwise.runtime.arrays import Floats
from branchwise.runtime.threads import Team

OVERLAP = (
    "These rows fill the model's leaves so much as its training rows did that many must be the"
    " same. Give only rows that it has not seen, or else exactly its training table."
)
_FALSE_ALARMS = 1e-3
# Leaves were cut to fit their rows, so even new rows may stray somewhat less than is expected.
_MOST_STRAY = 0.5
# With fewer counts than this beyond the classes, a perfect match is too often luck.
_FEWEST_FREE = 6
_MOST_GAPS = 0.1


def overlaps_training(model: Model, given: Dataset) -> bool:
    """Return whether the rows fill the leaves more like the training rows than new ones could."""
    # Rows that are shared among leaves, or that stand for several, are not counted one by one.
    weights = given.weights_of(given.members)
    if not model.trees or model.is_soft or (weights.max() > 1 and not (weights % 1).any()):
        return False
    tree = model.trees[0]
    if tree.shares_rows and np.isnan(given.matrix.values).mean() > _MOST_GAPS:
        return False
    totals = class_totals(tree, replace(given, weights=None), given.members, Team(1))[tree.is_leaf]
    learned, seen = tree.n_rows[tree.is_leaf, None].astype(float), totals[:, -1:]
    if model.is_single_tree and np.array_equal(tree.weight, tree.n_rows):
        learned = (tree.value[tree.is_leaf] * learned).round(6)
        seen = totals[:, : learned.shape[1]]
    return _match_too_well(learned, seen)


def _match_too_well(learned: Floats, seen: Floats) -> bool:
    """Return whether new rows would hardly ever match counts by leaf and class this closely.

    Each class is scaled alone, since a stratified split matches their totals on purpose. A count of
    new rows is negative binomial, and the sum of the squared strays is taken to be a gamma.
    """
    ratios = np.broadcast_to(seen.sum(axis=0) / np.maximum(learned.sum(axis=0), 1), seen.shape)
    is_used = (learned >= 1) & (ratios > 0)
    n_free = is_used.sum() - is_used.any(axis=0).sum()
    if n_free < _FEWEST_FREE:
        return False
    # A table that holds the training rows reaches every count. Poisson odds of that err high.
    if (seen >= learned).all():
        reaching = gammainc(learned[is_used], (learned * ratios)[is_used])
        if reaching.prod() < _FALSE_ALARMS:
            return True
    # A row where no training row of its class went is new, and it strays as from a count of 1.
    variances = np.maximum(learned, 1) * ratios * (1 + ratios)
    strays = ((seen - learned * ratios)[ratios > 0] ** 2 / variances[ratios > 0]).sum()
    scale = (2 + 6 / learned[is_used] + 1 / variances[is_used]).mean()
    chance = gammainc(n_free / scale, strays / scale)
    return bool(chance < _FALSE_ALARMS and strays < _MOST_STRAY * n_free)
