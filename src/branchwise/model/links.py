"""From a boosted model's scores to its probabilities or its number."""

from typing import Literal

import numpy as np

from branchwise.runtime.arrays import Floats

Link = Literal["identity", "log", "logit", "softmax"]


def values_of(scores: Floats, link: Link) -> Floats:
    """Return a row of probabilities, or of one number, for each row of scores.

    "logit" has one score, the log-odds of the second class. "softmax" has one for each class.
    """
    if link == "identity":
        return scores
    with np.errstate(over="ignore"):
        if link == "log":
            return np.exp(scores)
        if link == "logit":
            return np.asarray(1 / (1 + np.exp(np.hstack((scores, -scores)))))
    powers = np.exp(scores - scores.max(axis=1, keepdims=True))
    return np.asarray(powers / powers.sum(axis=1, keepdims=True))
