"""Rebuilding a policy's tree, so that no two branches of a question come to the same thing."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from branchwise.data.schema import Schema
from branchwise.model.building import Fork, Leaf, Split, build_tree
from branchwise.model.tree import AS_MISSING, LEAF, Tree
from branchwise.runtime.arrays import Floats, Ints

# A way out of a question is one of its points, or one of these.
_OTHER, _MISSING = "other", "missing"
_Way = float | str


@dataclass(eq=False, slots=True)
class _Draft:
    totals: Floats  # The weight in each class, and then the number of rows.
    kind: int  # Shared by drafts that ask and act alike. A leaf's is its action.
    split: Split
    children: Sequence["_Draft"] = field(repr=False)

    def taking(self, way: _Way, is_nominal: bool) -> "_Draft":
        split = self.split
        if not isinstance(way, str):
            place = bisect_left(split.points, way)
            if place < len(split.points) and (split.points[place] == way or not is_nominal):
                return self.children[split.point_branch[place]]
        is_missing = way == _MISSING or split.other_branch == AS_MISSING
        return self.children[split.missing_branch if is_missing else split.other_branch]


def joined(tree: Tree, totals: Floats, chosen: Ints, schema: Schema) -> tuple[Tree, Floats]:
    """Return a tree of the chosen actions that has fewer branches, and its totals.

    Successive questions about one column become one, and branches that act alike become one.
    """
    drafts: dict[int, _Draft] = {}
    kinds: dict[object, int] = {}
    for node in range(tree.n_nodes - 1, -1, -1):
        children = [drafts.pop(child) for child in tree.children(node)]
        draft = _Draft(totals[node].copy(), chosen[node], Split.of(tree.splits, node), children)
        if children:
            _join(draft, schema.columns[draft.split.column].is_nominal)
            key = (draft.split, *(child.kind for child in draft.children))
            draft.kind = kinds.setdefault(key, len(schema.target.labels) + len(kinds))
        drafts[node] = draft.children[0] if len(draft.children) == 1 else draft
    in_order = [drafts[0]]
    for draft in in_order:
        in_order += draft.children
    built: dict[_Draft, Fork | Leaf] = {}
    for draft in reversed(in_order):
        built[draft] = (
            Leaf(draft.kind, draft.totals[:-1].sum(), round(draft.totals[-1]))
            if draft.split.column == LEAF
            else Fork(draft.split, [built[child] for child in draft.children])
        )
    return build_tree(built[drafts[0]], schema), np.array([draft.totals for draft in in_order])


def _ends(draft: _Draft, is_nominal: bool) -> tuple[list[float], list[_Draft]]:
    """Return the points of a question and of those that go on with it, and where each way ends."""
    own = draft.split
    going_on = {
        child
        for child in draft.children
        if (child.split.column, child.split.is_strict) == (own.column, own.is_strict)
    }
    points = sorted({point for each in (draft, *going_on) for point in each.split.points})
    ways: list[_Way] = [*points, _OTHER, _MISSING]
    firsts = ((draft.taking(way, is_nominal), way) for way in ways)
    return points, [c.taking(way, is_nominal) if c in going_on else c for c, way in firsts]


def _join(draft: _Draft, is_nominal: bool) -> None:
    """Give a branch to each kind of end. Intervals share one only if they are neighbours."""
    points, ends = _ends(draft, is_nominal)
    children, of_kind, of_end = list[_Draft](), dict[int, int](), dict[_Draft, int]()
    for place, end in enumerate(ends):
        if end in of_end:
            continue
        may_share = is_nominal or place == len(ends) - 1 or ends[place - 1].kind == end.kind
        if may_share and end.kind in of_kind:
            _add(children[of_kind[end.kind]], end)
        else:
            of_kind[end.kind] = len(children)
            children.append(end)
        of_end[end] = of_kind[end.kind]
    *branches, other, missing = map(of_end.__getitem__, ends)
    otherwise = [other] * len(points) if is_nominal else [*branches, other][1:]
    needed = [place for place in range(len(points)) if branches[place] != otherwise[place]]
    draft.children = children
    draft.split = draft.split._replace(
        points=tuple(points[place] for place in needed),
        point_branch=tuple(branches[place] for place in needed),
        other_branch=other,
        missing_branch=missing,
    )


def _add(kept: _Draft, twin: _Draft) -> None:
    waiting = [(kept, twin)]
    while waiting:
        kept, twin = waiting.pop()
        kept.totals += twin.totals
        waiting += zip(kept.children, twin.children, strict=True)
