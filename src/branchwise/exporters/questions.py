"""What a tree asks at each node, in plain Python values, and as conditions in any syntax."""

from typing import NamedTuple

import numpy as np

from branchwise.data.schema import Column
from branchwise.exporters.syntax import Syntax
from branchwise.model.tree import AS_MISSING, SHARED, Splits, Tree


class Question(NamedTuple):
    """One split. For labels, ordered or not, `points` are codes, and else they are cuts."""

    column: int
    has_labels: bool
    is_strict: bool
    points: list[float]
    branches: list[int]
    other_branch: int


def _questions(splits: Splits, columns: tuple[Column, ...]) -> list[Question | None]:
    start, all_points, all_branches = (
        array.tolist() for array in (splits.start, splits.points, splits.point_branch)
    )
    by_split = zip(
        *(array.tolist() for array in (splits.column, splits.is_strict, splits.other_branch)),
        strict=True,
    )
    questions: list[Question | None] = [None] * len(splits.column)
    for index, (column, is_strict, other) in enumerate(by_split):
        if column < 0:
            continue
        span = slice(start[index], start[index + 1])
        points, branches = all_points[span], all_branches[span]
        if columns[column].is_ordered:
            codes = np.arange(len(columns[column].labels))
            places = np.searchsorted(points, codes, "right" if is_strict else "left")
            points, branches = codes.tolist(), np.take([*branches, other], places).tolist()
            other = AS_MISSING
        has_labels = columns[column].kind == "categorical"
        questions[index] = Question(column, has_labels, is_strict, points, branches, other)
    return questions


class Forks:
    """A tree as lists, which Python reads far faster than arrays."""

    def __init__(self, tree: Tree, columns: tuple[Column, ...]) -> None:
        self.tree = tree
        self.first_child: list[int] = tree.first_child.tolist()
        self.n_children: list[int] = tree.n_children.tolist()
        self.missing_branch: list[int] = tree.splits.missing_branch.tolist()
        self.inner: list[int] = np.flatnonzero(tree.n_children).tolist()
        self._asked = [
            [question] if question else [] for question in _questions(tree.splits, columns)
        ]
        if tree.surrogates is not None:
            start, spare = tree.surrogates.start, _questions(tree.surrogates.splits, columns)
            for node in self.inner:
                self._asked[node] += filter(None, spare[start[node] : start[node + 1]])

    @property
    def columns(self) -> list[int]:
        """The columns that it reads."""
        asked = {question.column for questions in self._asked for question in questions}
        return sorted(
            asked.union(self.tree.equations.column.tolist() if self.tree.equations else ())
        )

    def children(self, node: int) -> range:
        return range(self.first_child[node], self.first_child[node] + self.n_children[node])

    def questions(self, node: int) -> list[Question]:
        """Return a node's split, and then its surrogates."""
        return self._asked[node]

    def shares(self, node: int) -> list[float]:
        """Return the part that each branch takes of a row that no question settles."""
        weights = self.tree.weight[self.children(node)]
        if self.missing_branch[node] != SHARED:
            return [float(branch == self.missing_branch[node]) for branch in range(len(weights))]
        return list((weights / weights.sum()).tolist())


def condition(
    syntax: Syntax, questions: list[Question], branch: int, takes_rest: bool
) -> str | None:
    """Return what sends a row down a branch, or None if nothing does.

    With `takes_rest`, that includes the rows that no question settles.
    """
    last = questions[-1]
    text: str | None
    if takes_rest and last.has_labels and last.other_branch in (branch, AS_MISSING):
        text = _outside(syntax, last, _codes(last, branch, is_own=False))
    else:
        text = _any(syntax, _claim(syntax, last, branch), takes_rest and _unsettled(syntax, last))
    for question in reversed(questions[:-1]):
        later = text and syntax.joined(syntax.ALL, [_unsettled(syntax, question), text])
        text = _any(syntax, _claim(syntax, question, branch), later)
    return text


def unsettled(syntax: Syntax, questions: list[Question]) -> str:
    return syntax.joined(syntax.ALL, [_unsettled(syntax, question) for question in questions])


def _unsettled(syntax: Syntax, question: Question) -> str:
    if question.has_labels and question.other_branch == AS_MISSING:
        return _outside(syntax, question, list(map(int, question.points)))
    return syntax.missing(question.column)


def _claim(syntax: Syntax, question: Question, branch: int) -> str | None:
    column, has_labels, is_strict, points, branches, other = question
    if has_labels and branch != other:
        codes = _codes(question, branch, is_own=True)
        return syntax.among(column, codes) if codes else None
    if has_labels:
        codes = _codes(question, branch, is_own=False)
        bounds = [syntax.present(column), *([syntax.outside(column, codes)] if codes else [])]
        return syntax.joined(syntax.ALL, bounds)
    if branch != other and branch not in branches:
        return None
    place, bounds = len(points) if branch == other else branches.index(branch), []
    if place:
        bounds.append(syntax.cut(column, ">=" if is_strict else ">", points[place - 1]))
    if place < len(points):
        bounds.append(syntax.cut(column, "<" if is_strict else "<=", points[place]))
    return syntax.joined(syntax.ALL, bounds or [syntax.present(column)])


def _codes(question: Question, branch: int, is_own: bool) -> list[int]:
    pairs = zip(question.points, question.branches, strict=True)
    return [int(code) for code, taken in pairs if (taken == branch) == is_own]


def _outside(syntax: Syntax, question: Question, codes: list[int]) -> str:
    if codes:
        return syntax.outside(question.column, codes)
    return syntax.joined(
        syntax.ANY, [syntax.missing(question.column), syntax.present(question.column)]
    )


def _any(syntax: Syntax, *conditions: str | bool | None) -> str | None:
    texts = [text for text in conditions if isinstance(text, str)]
    return syntax.joined(syntax.ANY, texts) if texts else None
