"""The arrays that a growing tree lives in.

Each training row has a *position*. A node owns a span of positions, and splitting it renumbers its
rows so that each child owns a span in turn. Whatever a node reads is therefore contiguous, and
threads can work on different nodes without sharing a cache line.

A *cell* is one row's value in one column, as 64 bits: the value's rank, then the row's position.
Ranks are exact for any dtype, equal values share one, and a missing value ranks last.

    position     0  1  2  3 | 4  5  6        two nodes
    ranks        0  2  2  5 | 1  2  M        one column's cells: in order within each node
    positions    3  0  2  1 | 6  4  5

Every candidate split is a prefix of some ordering of a node's cells, so one sweep serves numbers,
gaps and categories. Rows that share a rank and a label can be swept as one *merged row*, which has
a position past those of the real rows; that is how histograms and the zeros of a sparse column
reach the same sweep.
"""

from typing import Any, NamedTuple

import numpy as np

from branchwise.runtime.arrays import Array, Bools, Bytes, Floats, Indices, Ints
from branchwise.runtime.compiling import inlined

RANK_SHIFT = 32
POSITION_BITS = (1 << RANK_SHIFT) - 1
MISSING_RANK = (1 << 31) - 1
NONE = -1
NO_LIMIT = 2**62

Record = Any
"""One element of a structured array. Writing to its fields changes the array."""

NODE = np.dtype(
    [
        ("start", np.uint32),
        ("end", np.uint32),
        ("depth", np.int32),
        ("left", np.int32),  # The right child follows it. NONE for a leaf.
        ("n_labels", np.int32),  # The classes present; 1 if the target is treated as a number.
        ("column", np.int32),
        ("below", np.uint32),  # Rows that hold the values on either side of the cut.
        ("above", np.uint32),
        ("missing_side", np.int8),  # 0 left, 1 right, or NONE if no value was missing here.
        ("is_open", np.bool_),  # Whether the limits let it be split.
        ("weight", np.float64),
        ("risk", np.float64),  # Weight times impurity.
        ("value", np.float64),
        ("lowest", np.float64),  # The bounds that monotonic constraints put on its value.
        ("highest", np.float64),
    ],
    align=True,
)

SPLIT = np.dtype(
    [
        ("merit", np.float64),  # The gain less any handicap. Negative until a split is found.
        ("gain", np.float64),
        ("column", np.int64),
        ("last_left", np.int64),  # The cells on either side of the cut.
        ("first_right", np.int64),
        ("missing_side", np.int64),
    ],
    align=True,
)


class Rows(NamedTuple):
    """What is known of each position, shared by all threads. Merged rows follow the real ones."""

    row: Indices  # Its row in the table. Real rows only.
    destination: Indices  # Its side once a split is chosen, then its position in the child.
    weight: Floats
    value: Floats  # Weight times the target's distance from the node's centre.
    label: Indices  # Its class, counting only the classes present in the node.
    label_weight: Floats  # A node's weight by label, kept at the start of its span.
    merged_count: Floats  # The real rows in each merged row.
    is_weighted: bool


class Limits(NamedTuple):
    max_depth: int
    max_leaves: int  # 0 for no limit; otherwise the tree grows best-first.
    min_rows_to_split: int
    min_leaf_rows: int
    min_leaf_weight: float
    min_gain: float
    n_drawn_columns: int  # How many columns a node draws at random to look at.
    seed: int
    is_handicapped: (
        Bools  # By column: whether it has so many levels that chance gains count against it.
    )
    direction: Array  # int8 by column: 1 if the value may only rise with it, -1 fall, 0 free.


class Levels(NamedTuple):
    """Room to order the levels of one categorical column within one node."""

    start: Ints  # Where each level's cells begin.
    key: Floats
    order: Ints
    spare: Ints
    label_score: Floats  # (2, n_classes)
    chains: Bytes  # Orderings whose prefixes cover every subset of a few levels.
    chains_start: Ints


class Scratch(NamedTuple):
    """One thread's working memory."""

    best: Array  # The best SPLIT so far for each of the two newest nodes.
    level_side: Bytes  # (2, n_levels + 1): the side of each rank, if that split is categorical.
    cells: Ints
    merged_cells: Ints
    first_merged: int  # The position of this thread's first merged row.
    histogram: Floats
    draw: Ints  # Each column's place in the node's random draw.
    levels: Levels


@inlined
def rounded(gain: float, risk: float) -> float:
    """Round a gain to about 2**-36 of its node's risk.

    Gains that differ only by the order of summation then compare equal, so ties go to the first
    candidate whatever the order of rows, the units or the number of threads.
    """
    coarse = risk * 65536.0
    return (min(max(gain, 0.0), risk) + coarse) - coarse


@inlined
def rank_changes_after(cells: Ints, index: int) -> bool:
    return bool(cells[index] >> RANK_SHIFT != cells[index + 1] >> RANK_SHIFT)


@inlined
def copy(source: Array, target: Array) -> None:
    for index in range(len(source)):
        target[index] = source[index]
