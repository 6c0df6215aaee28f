"""Learning from a file in which some columns have roles: the work behind `branchwise fit`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import polars as pl

from branchwise.data.reading import TableFile
from branchwise.data.reading.options import ReadOptions
from branchwise.data.schema import Column
from branchwise.errors import BranchwiseError, notice, repeating
from branchwise.learners.evaluation import evaluate
from branchwise.learners.folds import TooFewToHoldOut
from branchwise.learners.methods import Task, choose_task, make_learner
from branchwise.learners.scores import Evaluation, score_model
from branchwise.model.model import Model


class Roles(NamedTuple):
    """Columns' names as the user typed them."""

    target: str
    ignored: Sequence[str] = ()
    categorical: Sequence[str] = ()
    weight: str | None = None
    group: str | None = None
    time: str | None = None


class Study:
    """One file, one target and one learner."""

    def __init__(
        self,
        path: str,
        options: ReadOptions,
        roles: Roles,
        method: str,
        task: Task | None,
        settings: Mapping[str, Any],
    ) -> None:
        file = TableFile(path, options)
        self.path, self._options = path, options
        target = file.column(roles.target)
        weight, group, time = (
            name and file.column(name) for name in (roles.weight, roles.group, roles.time)
        )
        ignored = [file.column(name) for name in roles.ignored]
        if target in (weight, group, time, *ignored):
            raise BranchwiseError(f"{target!r} is the target, so it can have no other role.")
        frame, self._spellings = file.read(set(ignored) - {weight, group, time})
        self.left_out = dict.fromkeys(ignored, "ignored")
        self.left_out |= {
            name: role for name, role in ((weight, "weight"), (group, "group")) if name
        }
        self.X = pl.DataFrame(
            [c for c in frame if c.name != target and c.name not in self.left_out]
        )
        if not self.X.width:
            raise file.source.error(f"there is no column besides {target!r} to learn from.")
        self.y, self._weights = frame[target], frame[weight] if weight else None
        self._groups = frame[name] if (name := group or time) else None
        self._cv = "time" if time else None
        self.task = task or choose_task(self.y, target)
        codes = [name for name in map(file.column, roles.categorical) if name in self.X.columns]
        self.learner = make_learner(
            method, self.task, {"categorical_features": codes or None, **settings}
        )
        if time and "cv" in self.learner.get_params():
            self.learner.set_params(cv="time")

    def learn(self) -> Model:
        """Return the model, which remembers how this file spelled its numbers and dates."""
        model: Model = self.learner.fit(self.X, self.y, self._weights, groups=self._groups).model_

        def spelled(column: Column) -> Column:
            return replace(column, spelling=self._spellings.get(column.name))

        columns, target = tuple(map(spelled, model.schema.columns)), spelled(model.schema.target)
        return replace(model, schema=replace(model.schema, columns=columns, target=target))

    def cross_validate(self, n_folds: int | None, seed: int) -> dict[str, Evaluation]:
        try:
            with repeating():
                result = evaluate(
                    self.learner,
                    self.X,
                    self.y,
                    cv=self._cv or n_folds,
                    groups=self._groups,
                    sample_weight=self._weights,
                    random_state=seed,
                )
        except TooFewToHoldOut as error:
            notice(f"There is no score. {error}")
            return {}
        return {"held_out": result}

    def test(self, model: Model, path: str) -> dict[str, Evaluation]:
        """Score the model on its training rows, and on those of another file."""
        schema = model.schema
        file = TableFile(path, replace(self._options, types={}))
        weight = None if self._weights is None else self._weights.name
        if weight and not file.find(weight):
            notice(f"{path} has no column {weight!r}, so each of its rows counts once.")
            weight = None
        others = [schema.target, Column(weight)] if weight else [schema.target]
        _, rows = file.read_for(schema, model.used_columns, others)
        with repeating():
            training = score_model(model, self.X, self.y, self._weights, "the training rows")
        weights = rows[weight] if weight else None
        return {
            "training": training,
            "test": score_model(model, rows, rows[schema.target.name], weights, path),
        }
