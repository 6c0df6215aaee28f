"""The saved format, version 1, with every check that makes a file safe to hand to a kernel."""

from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, model_validator

from branchwise.data.schema import Kind, Spelling, time_zone
from branchwise.model.tree import LEAF, starts_of
from branchwise.runtime.wording import label_text

FORMAT: Literal["branchwise-model"] = "branchwise-model"
VERSION: Literal[1] = 1
FEATURES = frozenset({"categories", "costs", "ensemble", "multiway", "times"})

Count = Annotated[int, Field(ge=0, lt=2**31)]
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

    @model_validator(mode="after")
    def _check(self) -> Self:
        require(
            self.kind == "categorical" or not (self.labels or self.is_ordered),
            "only categories have labels",
        )
        require(len(set(map(label_text, self.labels))) == len(self.labels), "a label is repeated")
        require(len(set(map(type, self.labels))) <= 1, "its labels are of different types")
        require(self.kind != "date" or not self.origin, "a date has no origin")
        if self.zone is not None:
            time_zone(self.zone)
        return self


class TreeEntry(Entry):
    n_children: list[Count]
    column: list[Annotated[int, Field(ge=LEAF, lt=2**31)]]
    is_strict: list[bool]
    other_branch: list[Count]
    missing_branch: list[Count]
    n_points: list[Count]
    points: list[float]
    point_branch: list[Count]
    n_rows: list[Count]
    weight: list[Size]
    impurity: list[Size]
    value: list[Number]  # Node after node.

    def check(self, columns: list[ColumnEntry], target: ColumnEntry) -> None:
        n_nodes, width = len(self.n_children), max(len(target.labels), 1)
        require(n_nodes, "it has no nodes")
        lengths = dict.fromkeys(type(self).model_fields, n_nodes)
        lengths |= {
            "points": sum(self.n_points),
            "point_branch": sum(self.n_points),
            "value": n_nodes * width,
        }
        for name, length in lengths.items():
            require(len(getattr(self, name)) == length, f"{name} should have {length:,} items")

        n_children, column, n_points = map(np.array, (self.n_children, self.column, self.n_points))
        is_leaf = n_children == 0
        require(n_children != 1, "a split has only one branch")
        require(n_children.sum() == n_nodes - 1, "its branches and nodes differ in number")
        require(
            starts_of(n_children)[:-1] >= np.arange(n_nodes),
            "no earlier node leads here, so the branches form a cycle",
        )
        require((column == LEAF) == is_leaf, "a leaf must have no column, and a split one")
        require(column < len(columns), "the column does not exist")
        require(
            np.array([c.kind != "unused" for c in columns] + [True])[column], "the column is unused"
        )
        require(~is_leaf | (n_points == 0), "a leaf has points")
        for name in ("other_branch", "missing_branch"):
            require(
                np.array(getattr(self, name)) < np.maximum(n_children, 1), f"{name} does not exist"
            )
        self._check_points(columns, np.arange(n_nodes).repeat(n_points))

        require(self.weight[0] > 0, "the root has no weight")
        if target.labels:
            shares = np.reshape(self.value, (n_nodes, width))
            is_whole = (shares >= 0).all(axis=1) & (abs(shares.sum(axis=1) - 1) < 1e-9)
            require(is_whole, "the probabilities do not add up to 1")

    def _check_points(self, columns: list[ColumnEntry], owner: np.ndarray) -> None:
        def require_of_points(is_true: np.ndarray, problem: str) -> None:
            require(np.bincount(owner[~is_true], minlength=1) == 0, problem)

        points, branch = np.array(self.points), np.array(self.point_branch, np.int64)
        column, is_later = np.array(self.column)[owner], np.diff(owner, prepend=-1) == 0
        has_labels = np.array([c.kind == "categorical" for c in columns])[column]
        is_nominal = has_labels & ~np.array([c.is_ordered for c in columns])[column]
        is_time = np.array([c.kind not in ("numeric", "categorical") for c in columns])[column]
        n_labels = np.array([len(c.labels) for c in columns])[column]
        require_of_points(
            branch < np.array(self.n_children)[owner], "a point's branch does not exist"
        )
        require_of_points(~is_later | (points > np.roll(points, 1)), "the points do not ascend")
        is_whole = points == points.round() if len(points) else has_labels
        require_of_points(
            ~has_labels | (is_whole & (points >= 0) & (points < n_labels)), "a label does not exist"
        )
        require_of_points(~is_time | (is_whole & (abs(points) < 2.0**64)), "a time is out of range")
        require_of_points(
            ~is_nominal | ~np.array(self.is_strict)[owner], "categories have no order"
        )
        # Each interval has a branch of its own, which is what lets a branch be put into words.
        is_own = (branch != np.array(self.other_branch)[owner]) & _is_first_of_its_kind(
            owner << 32 | branch
        )
        require_of_points(is_nominal | is_own, "two intervals share a branch")


def _is_first_of_its_kind(values: np.ndarray) -> np.ndarray:
    is_first = np.zeros(len(values), bool)
    is_first[np.unique(values, return_index=True)[1]] = True
    return is_first


class StepEntry(Entry):
    alpha: float
    n_leaves: Count
    risk: float
    held_out_loss: float | None = None
    standard_error: float | None = None


class TrainingEntry(Entry):
    learner: str
    impurity: str
    parameters: dict[str, bool | int | float | str | None] = {}
    fingerprint: str | None = None
    pruning: str | None = None
    pruning_path: list[StepEntry] = []


class Envelope(BaseModel):
    """What a reader of any version looks at first."""

    model_config = ConfigDict(strict=True, defer_build=True)

    format: Literal["branchwise-model"]
    version: Annotated[int, Field(ge=1)]
    requires: list[str]


class ModelFile(Entry):
    format: Literal["branchwise-model"]
    version: Literal[1]
    requires: list[str]
    columns: list[ColumnEntry]
    target: ColumnEntry
    has_names: bool
    training: TrainingEntry
    costs: list[list[Number]] | None = None
    tree_weights: list[Annotated[float, Field(ge=0, le=1e6)]]
    trees: list[TreeEntry]

    @model_validator(mode="after")
    def _check(self) -> Self:
        n_classes = len(self.target.labels)
        require(len(self.columns), "it has no columns")
        require(
            len({column.name for column in self.columns}) == len(self.columns),
            "a column is repeated",
        )
        require(
            self.target.kind == ("categorical" if n_classes else "numeric"),
            "the target is neither classes nor numbers",
        )
        require(len(self.tree_weights) == len(self.trees) > 0, "each tree needs one weight")
        is_average = abs(sum(self.tree_weights) - 1) < 1e-9
        require(
            is_average or (not n_classes and len(self.trees) > 1),
            "the trees' weights do not add up to 1",
        )
        if self.costs is not None:
            is_square = {len(self.costs), *map(len, self.costs)} == {n_classes}
            require(n_classes and is_square, "costs needs a row and a column for each class")
        for index, tree in enumerate(self.trees):
            try:
                tree.check(self.columns, self.target)
            except ValueError as error:
                raise ValueError(f"in tree {index}, {error}") from None
        return self
