"""Placing a graph with no cycles in columns, from left to right, after Sugiyama.

An arrow that skips columns passes through an empty node in each, which keeps its lane clear.
"""

from collections.abc import Sequence
from itertools import pairwise
from statistics import fmean
from typing import NamedTuple

from branchwise.decide.walking import post_order
from branchwise.drawing.scene import Block
from branchwise.errors import BranchwiseError

MOST_PLACES = 20_000
_COLUMN_GAP, _ROW_GAP, _LANE, _N_SWEEPS = 46, 18, Block((), 0, -2, 0, 2), 8


class Spot(NamedTuple):
    x: float
    y: float
    half_width: float  # Of its column.


def in_layers(
    blocks: Sequence[Block], arrows: Sequence[tuple[int, int]]
) -> tuple[list[Spot], list[list[int]]]:
    """Return where each block goes, and then each empty node; and the nodes along each arrow."""
    columns, blocks = _columns(len(blocks), arrows), list(blocks)
    if sum(columns[b] - columns[a] for a, b in arrows) > MOST_PLACES:
        raise BranchwiseError(f"Its arrows span more than the limit of {MOST_PLACES:,} columns.")
    ways = []
    for source, target in arrows:
        skipped = range(columns[source] + 1, columns[target])
        ways.append([source, *range(len(blocks), len(blocks) + len(skipped)), target])
        blocks += [_LANE] * len(skipped)
        columns += skipped
    layers: list[list[int]] = [[] for _ in range(max(columns) + 1)]
    before, after = ([list[int]() for _ in blocks] for _ in range(2))
    for node, column in enumerate(columns):
        layers[column].append(node)
    for a, b in (pair for way in ways for pair in pairwise(way)):
        after[a].append(b)
        before[b].append(a)
    ys = [0.0] * len(blocks)
    for layer in layers:
        _settle(layer, dict.fromkeys(layer, 0.0), blocks, ys)
    for sweep in range(_N_SWEEPS + 4):
        # Each column first follows the one behind it. At the end they follow both sides.
        sides = [before, after] if sweep >= _N_SWEEPS else [after if sweep % 2 else before]
        for layer in layers[:: -1 if sweep % 2 else 1]:
            wishes = {n: fmean([ys[m] for s in sides for m in s[n]] or [ys[n]]) for n in layer}
            layer.sort(key=wishes.__getitem__)
            _settle(layer, wishes, blocks, ys)
    spots, left = dict[int, Spot](), 0.0
    for layer in layers:
        half = max(blocks[node].right for node in layer)
        spots |= {node: Spot(left + half, ys[node], half) for node in layer}
        left += 2 * half + _COLUMN_GAP
    return [spots[node] for node in range(len(blocks))], ways


def _columns(n_nodes: int, arrows: Sequence[tuple[int, int]]) -> list[int]:
    """Put each node as early as its causes allow, then move it up to its effects if that helps."""
    causes, effects = ([list[int]() for _ in range(n_nodes)] for _ in range(2))
    for source, target in arrows:
        causes[target].append(source)
        effects[source].append(target)
    order, columns = list(post_order(range(n_nodes), causes.__getitem__)), [0] * n_nodes
    for node in order:
        columns[node] = max((columns[cause] + 1 for cause in causes[node]), default=0)
    for node in reversed(order):
        if len(effects[node]) > len(causes[node]):
            columns[node] = min(columns[effect] for effect in effects[node]) - 1
    ranks = {column: rank for rank, column in enumerate(sorted(set(columns)))}
    return [ranks[column] for column in columns]


def _settle(
    layer: list[int], wishes: dict[int, float], blocks: Sequence[Block], ys: list[float]
) -> None:
    """Place a column's nodes in order, as near their wishes as they fit. Those that touch pool."""
    offsets = [0.0]
    for upper, lower in pairwise(layer):
        offsets.append(offsets[-1] + blocks[upper].bottom + _ROW_GAP - blocks[lower].top)
    pools: list[tuple[float, int]] = []  # Where the column's top would be, and for how many nodes.
    for node, offset in zip(layer, offsets, strict=True):
        top, n = wishes[node] - offset, 1
        while pools and pools[-1][0] > top:
            other, m = pools.pop()
            top, n = (top * n + other * m) / (n + m), n + m
        pools.append((top, n))
    tops = (top for top, n in pools for _ in range(n))
    for node, offset, top in zip(layer, offsets, tops, strict=True):
        ys[node] = top + offset
