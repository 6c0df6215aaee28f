"""A saved column and a saved tree, with every check that makes them safe to hand to a kernel."""

from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, model_validator

from branchwise.data.schema import Kind, Spelling, time_zone
from branchwise.model.tree import LEAF, SHARED, starts_of
from branchwise.runtime.arrays import Bools, Ints
from branchwise.runtime.wording import label_text

Count = Annotated[int, Field(ge=0, lt=2**31)]
Index = Annotated[int, Field(ge=-1, lt=2**31)]
Size = Annotated[float, Field(ge=0, le=1e300)]
Number = Annotated[float, Field(ge=-1e300, le=1e300)]


def require(is_true: Any, problem: str) -> None:
    """Raise unless a condition holds: for one value, or at every node."""
    if not np.all(is_true):
        raise ValueError(
            f"at node {np.argmin(is_true)}, {problem}" if np.ndim(is_true) else problem
        )


class Entry(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid", allow_inf_nan=False, defer_build=True)


class ColumnEntry(Entry):
    name: str
    kind: Kind = "numeric"
    labels: tuple[bool | Annotated[int, Field(ge=-(2**63), lt=2**64)] | float | str, ...] = ()
    is_ordered: bool = False
    unit: Literal["us", "ns"] = "us"
    zone: str | None = None
    origin: Annotated[int, Field(gt=-(2**64), lt=2**64)] = 0
    spelling: Spelling | None = None
    symbol: str | None = None
    precedence: tuple[Count, ...] = ()

    @model_validator(mode="after")
    def _check(self) -> Self:
        require(
            self.kind == "categorical" or not (self.labels or self.is_ordered),
            "only categories have labels",
        )
        require(len(set(map(label_text, self.labels))) == len(self.labels), "a label is repeated")
        require(len(set(map(type, self.labels))) <= 1, "its labels are of different types")
        require(self.kind != "date" or not self.origin, "a date has no origin")
        is_order = sorted(self.precedence) == list(range(len(self.labels)))
        require(is_order or not self.precedence, "precedence must list each label once")
        if self.zone is not None:
            time_zone(self.zone)
        return self


def _require_lengths(entry: Entry, usual: int, **others: int) -> None:
    for name, value in entry:
        if isinstance(value, list):
            length = others.get(name, usual)
            require(len(value) == length, f"{name} should have {length:,} items")


def _indices(values: list[int]) -> Ints:
    return np.array(values, np.int64)


class SplitsEntry(Entry):
    column: list[Index]
    is_strict: list[bool]
    other_branch: list[Index]
    missing_branch: list[Index]
    n_points: list[Count]
    points: list[float]
    point_branch: list[Count]

    def check_splits(self, columns: list[ColumnEntry], n_branches: Ints) -> None:
        column, n_points, other = map(_indices, (self.column, self.n_points, self.other_branch))
        require(
            (column == LEAF) == (n_branches == 0), "a leaf must have no column, and a split one"
        )
        require(column < len(columns), "the column does not exist")

        def of_column(flags: list[bool]) -> Bools:
            return np.array([*flags, False])[column]

        require(~of_column([c.kind == "unused" for c in columns]), "the column is unused")
        require((n_branches > 0) | (n_points == 0), "a leaf has points")
        has_labels = of_column([c.kind == "categorical" for c in columns])
        is_nominal = has_labels & ~of_column([c.is_ordered for c in columns])
        is_time = of_column([c.kind not in ("numeric", "categorical") for c in columns])
        for name in ("other_branch", "missing_branch"):
            require(
                _indices(getattr(self, name)) < np.maximum(n_branches, 1), f"{name} does not exist"
            )
        require(is_nominal | (other >= 0), "other_branch does not exist")
        require(~is_nominal | ~np.array(self.is_strict, bool), "categories have no order")

        owner = np.arange(len(column)).repeat(n_points)
        points, branch = np.array(self.points), _indices(self.point_branch)
        is_whole = points == np.floor(points)
        is_label = (
            is_whole
            & (points >= 0)
            & (points < _indices([len(c.labels) for c in columns])[column[owner]])
        )
        is_first = np.zeros(len(owner), bool)
        is_first[np.unique(owner << 32 | branch, return_index=True)[1]] = True
        for is_true, problem in (
            (branch < n_branches[owner], "a point's branch does not exist"),
            (
                (np.diff(owner, prepend=-1) > 0) | (points > np.roll(points, 1)),
                "the points do not ascend",
            ),
            (~has_labels[owner] | is_label, "a label does not exist"),
            (~is_time[owner] | (is_whole & (abs(points) < 2.0**64)), "a time is out of range"),
            # Each interval has a branch of its own, which is what lets a branch be put into words.
            (
                is_nominal[owner] | (is_first & (branch != other[owner])),
                "two intervals share a branch",
            ),
        ):
            require(np.bincount(owner[~is_true], minlength=1) == 0, problem)


class SurrogatesEntry(SplitsEntry):
    n_surrogates: list[Count]
    improvement: list[Size]
    agreement: list[Size]
    adjusted: list[Size]

    def check(self, columns: list[ColumnEntry], n_children: Ints) -> None:
        n_points, by_node = sum(self.n_points), len(n_children)
        lengths = {
            "n_surrogates": by_node,
            "improvement": by_node,
            "points": n_points,
            "point_branch": n_points,
        }
        _require_lengths(self, sum(self.n_surrogates), **lengths)
        require(
            (n_children == 2) | (_indices(self.n_surrogates) == 0),
            "only a split in two has surrogates",
        )
        self.check_splits(columns, np.full(len(self.column), 2))


class TestsEntry(Entry):
    statistic: list[Size]
    n_degrees: list[Size]
    log_p: list[Annotated[float, Field(ge=-1e300, le=0)]]


class EquationsEntry(Entry):
    intercept: list[float]
    n_terms: list[Count]
    column: list[Count]
    least_rank: list[Count]
    coefficient: list[float]
    fill: list[float]
    rank: list[Count]  # Of each label of each column, in turn.
    explained: list[float]

    def check(self, columns: list[ColumnEntry], n_nodes: int) -> None:
        n_labels = sum(len(column.labels) for column in columns)
        _require_lengths(
            self,
            sum(self.n_terms),
            intercept=n_nodes,
            n_terms=n_nodes,
            fill=len(columns),
            rank=n_labels,
            explained=len(columns),
        )
        for index, least_rank in set(zip(self.column, self.least_rank, strict=True)):
            require(
                index < len(columns) and columns[index].kind != "unused",
                "a term's column does not exist",
            )
            require(
                bool(least_rank) == (columns[index].kind == "categorical"),
                "a term does not suit its column",
            )


class KernelEntry(Entry):
    bandwidths: list[Size]
    reaches: Annotated[list[Annotated[float, Field(ge=1e-6, le=1e6)]], Field(max_length=64)]
    shares: list[Size]

    def check(self, columns: list[ColumnEntry]) -> None:
        _require_lengths(self, len(self.reaches), bandwidths=len(columns))
        require(abs(sum(self.shares) - 1) < 1e-9, "the kernel's shares do not add up to 1")
        for column, bandwidth in zip(columns, self.bandwidths, strict=True):
            is_nominal = column.kind == "categorical" and not column.is_ordered
            require(bandwidth <= 1 or not is_nominal, "more than all of a label is spread")


class BoxEntry(Entry):
    low: list[Number]
    high: list[Number]

    def check(self, columns: list[ColumnEntry]) -> None:
        _require_lengths(self, len(columns))
        for column, low, high in zip(columns, self.low, self.high, strict=True):
            require(low <= high, "the box ends before it starts")
            if column.kind == "categorical":
                is_whole = (low, high) == (0, len(column.labels) - 1)
                require(is_whole, "the box must hold all of a column's labels")
            elif column.kind != "numeric":
                require(-(2.0**63) < low <= high < 2.0**63, "a time is out of range")


class TreeEntry(SplitsEntry):
    n_children: list[Count]
    n_rows: list[Count]
    weight: list[Size]
    impurity: list[Size]
    value: list[Number]  # Node after node.
    is_forced: list[bool] | None = None
    surrogates: SurrogatesEntry | None = None
    tests: TestsEntry | None = None
    equations: EquationsEntry | None = None
    kernel: KernelEntry | None = None
    box: BoxEntry | None = None

    def check(self, columns: list[ColumnEntry], n_classes: int, is_rule: bool) -> None:
        """`n_classes` is 0 if each node holds a number."""
        n_nodes, width, n_points = len(self.n_children), max(n_classes, 1), sum(self.n_points)
        require(n_nodes, "it has no nodes")
        _require_lengths(
            self, n_nodes, points=n_points, point_branch=n_points, value=n_nodes * width
        )
        n_children = _indices(self.n_children)
        require(n_children != 1, "a split has only one branch")
        require(n_children.sum() == n_nodes - 1, "its branches and nodes differ in number")
        require(
            starts_of(n_children)[:-1] >= np.arange(n_nodes),
            "no earlier node leads here, so the branches form a cycle",
        )
        self.check_splits(columns, n_children)
        require(self.weight[0] > 0, "the root has no weight")
        is_shared = _indices(self.missing_branch) == SHARED
        below = np.bincount(np.arange(n_nodes).repeat(n_children), self.weight[1:], n_nodes)
        require(~is_shared | (below > 0), "there is no weight to share a row by")
        if n_classes:
            shares = np.reshape(self.value, (n_nodes, width))
            is_whole = (abs(shares.sum(axis=1) - 1) < 1e-9) | (is_rule & ~shares.any(axis=1))
            require(is_whole & (shares >= 0).all(axis=1), "the probabilities do not add up to 1")
        if self.surrogates is not None:
            self.surrogates.check(columns, n_children)
        if self.tests is not None:
            _require_lengths(self.tests, n_nodes)
        if self.equations is not None:
            require(
                not n_classes and not is_shared.any(),
                "equations need a numeric target and unshared rows",
            )
            self.equations.check(columns, n_nodes)
        if self.kernel is not None:
            self._check_boxes(columns)
            require(~is_shared, "a kernel cannot go with shared rows")
            self.kernel.check(columns)
        if self.box is not None:
            self._check_boxes(columns)
            require(not n_classes and not self.kernel, "a density has no classes and no kernel")
            require(is_shared | (n_children == 0), "a density must share a row with a gap")
            require(np.greater(self.weight, 0), "a density has no weight")
            require(abs(np.subtract(self.value, self.value[0])) < 600, "a density is out of range")
            self.box.check(columns)

    def _check_boxes(self, columns: list[ColumnEntry]) -> None:
        """Require that each split parts a box into a lower and an upper one, or labels in two."""
        require(
            not (self.surrogates or self.equations),
            "a kernel or a box cannot go with surrogates or equations",
        )
        require(_indices(self.n_children) <= 2, "a kernel or a box needs splits in two")
        is_nominal = [c.kind == "categorical" and not c.is_ordered for c in columns]
        other, n_points = _indices(self.other_branch), _indices(self.n_points)
        require(
            np.where(np.array([*is_nominal, False])[self.column], other >= 0, other == n_points),
            "other_branch does not suit a kernel or a box",
        )
