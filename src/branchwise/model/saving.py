"""Saving a model as versioned JSON, and loading it with every check."""

import gzip
import json
from dataclasses import fields
from typing import Any

import numpy as np
from pydantic import ValidationError

from branchwise.data.schema import TIME_KINDS, Column, Schema
from branchwise.errors import BranchwiseError, counted, listed, notice
from branchwise.model.entries import (
    BoxEntry,
    Entry,
    EquationsEntry,
    KernelEntry,
    SplitsEntry,
    SurrogatesEntry,
    TestsEntry,
    TreeEntry,
)
from branchwise.model.file_format import FEATURES, FORMAT, VERSION, Envelope, ModelFile, StakesEntry
from branchwise.model.model import Model, PruningStep, Training, as_model
from branchwise.model.neighbours_entry import NeighboursEntry
from branchwise.model.stakes import Stakes
from branchwise.model.tree import Box, Equations, Kernel, Splits, Surrogates, Tests, Tree, starts_of
from branchwise.runtime.arrays import Floats, Ints
from branchwise.runtime.files import FilePath, read_bytes, write_bytes


def save(model: object, path: FilePath) -> None:
    """Write a model, or a fitted estimator's, as JSON; gzipped if the name ends in `.gz`.

    The file holds names, labels, splits and each node's summary, but no training rows. Only
    MAPLE needs those, and a notice then says so.
    """
    document = as_document(as_model(model))
    lines = (f"{json.dumps(key)}: {_compact(value)}" for key, value in document.items())
    try:
        content = ("{\n" + ",\n".join(lines) + "\n}\n").encode()
    except ValueError as error:
        raise BranchwiseError(f"This model has a label that JSON cannot hold: {error}.") from error
    write_bytes(
        path, gzip.compress(content, 6, mtime=0) if str(path).lower().endswith(".gz") else content
    )
    if "neighbours" in document:
        n_rows = counted(len(document["neighbours"]["row"]), "training row")
        notice(f"{path} holds the {n_rows}, which MAPLE predicts from. Share it as you would them.")


def load(path: FilePath) -> Model:
    """Return the model in a file that `save` wrote. No code is run, and all of it is checked."""
    content = read_bytes(path).removeprefix(b"\xef\xbb\xbf")
    try:
        envelope = Envelope.model_validate_json(content)
    except ValidationError as error:
        raise BranchwiseError(
            f"{path} is not a whole branchwise model: {_reason(error)}."
        ) from None
    if envelope.version > VERSION:
        raise BranchwiseError(
            f"{path} has format version {envelope.version}, and this branchwise reads up to"
            f" {VERSION}. Upgrade branchwise."
        )
    if unknown := sorted(set(envelope.requires) - FEATURES):
        raise BranchwiseError(
            f"{path} needs {listed(unknown)}, which this branchwise lacks. Upgrade branchwise."
        )
    try:
        return _from_file(ModelFile.model_validate_json(content))
    except ValidationError as error:
        raise BranchwiseError(f"{path} is a damaged model: {_reason(error)}.") from None


def _compact(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, allow_nan=False, separators=(",", ":"))


def _reason(error: ValidationError) -> str:
    first = error.errors(include_input=False)[0]
    place = ".".join(map(str, first["loc"]))[:200]
    message = first["msg"].removeprefix("Value error, ")
    return f"{place}: {message}" if place else message


def as_document(model: Model) -> dict[str, Any]:
    schema, training = model.schema, model.training
    kinds = {column.kind for column in schema.columns}
    needs = {
        "boosting": model.combination == "boost",
        "categories": "categorical" in kinds,
        "costs": model.costs is not None,
        "density": model.is_density,
        "ensemble": len(model.trees) > 1,
        "equations": any(tree.equations for tree in model.trees),
        "kernel": model.is_soft,
        "neighbours": model.neighbours is not None,
        "rules": model.combination == "rules",
        "sharing": any(tree.shares_rows for tree in model.trees),
        "stakes": model.stakes is not None,
        "surrogates": any(tree.surrogates for tree in model.trees),
        "votes": model.combination == "vote",
        "multiway": any(tree.n_children.max() > 2 for tree in model.trees),
        "times": not kinds.isdisjoint(TIME_KINDS),
    }
    return {
        "format": FORMAT,
        "version": VERSION,
        "requires": [feature for feature, is_needed in needs.items() if is_needed],
        "columns": [_column_entry(column) for column in schema.columns],
        "target": _column_entry(schema.target),
        "has_names": schema.has_names,
        "training": vars(training)
        | {"pruning_path": [step._asdict() for step in training.pruning_path]},
        "costs": None if model.costs is None else model.costs.tolist(),
        **({} if model.combination == "sum" else {"combination": model.combination}),
        **({} if model.default is None else {"default": model.default.tolist()}),
        **({"offset": model.offset, "link": model.link} if model.offset else {}),
        **({"stakes": _stakes_entry(model.stakes)} if model.stakes else {}),
        "tree_weights": model.tree_weights,
        "trees": [_tree_entry(tree) for tree in model.trees],
        **({"neighbours": NeighboursEntry.document(model.neighbours)} if model.neighbours else {}),
    }


def _column_entry(column: Column) -> dict[str, Any]:
    values = ((field, getattr(column, field.name)) for field in fields(column))
    return {
        field.name: value
        for field, value in values
        if value != field.default or field.name == "kind"
    }


def _stakes_entry(stakes: Stakes) -> dict[str, Any]:
    named = {"outcome": _column_entry(stakes.outcome), "objective": stakes.objective}
    return named | _entry(StakesEntry, stakes._asdict())


def _tree_entry(tree: Tree) -> dict[str, Any]:
    entry = _entry(TreeEntry, vars(tree) | _split_arrays(tree.splits))
    if tree.surrogates is not None:
        arrays = tree.surrogates._asdict() | _split_arrays(tree.surrogates.splits)
        entry["surrogates"] = _entry(
            SurrogatesEntry, arrays | {"n_surrogates": np.diff(tree.surrogates.start)}
        )
    if tree.tests is not None:
        entry["tests"] = _entry(TestsEntry, tree.tests._asdict())
    if tree.equations is not None:
        arrays = tree.equations._asdict() | {"n_terms": np.diff(tree.equations.start)}
        entry["equations"] = _entry(EquationsEntry, arrays)
    if tree.kernel is not None:
        entry["kernel"] = _entry(KernelEntry, tree.kernel._asdict())
    if tree.box is not None:
        entry["box"] = _entry(BoxEntry, tree.box._asdict())
    return entry


def _split_arrays(splits: Splits) -> dict[str, Any]:
    return splits._asdict() | {"n_points": np.diff(splits.start)}


def _entry(kind: type[Entry], arrays: dict[str, Any]) -> dict[str, Any]:
    names = (name for name in kind.model_fields if isinstance(arrays[name], np.ndarray))
    return {name: arrays[name].ravel().tolist() for name in names}


def _from_file(file: ModelFile) -> Model:
    columns = tuple(Column(**dict(entry)) for entry in file.columns)
    schema = Schema(columns, Column(**dict(file.target)), file.has_names)
    path = tuple(PruningStep(**dict(step)) for step in file.training.pruning_path)
    training: dict[str, Any] = dict(file.training) | {"pruning_path": path}
    return Model(
        schema,
        tuple(_from_entry(entry, schema) for entry in file.trees),
        Training(**training),
        tuple(file.tree_weights),
        None if file.costs is None else np.array(file.costs),
        file.combination,
        None if file.default is None else np.array(file.default),
        file.offset,
        file.link,
        None if file.stakes is None else _stakes(file.stakes),
        neighbours=file.neighbours.neighbours() if file.neighbours else None,
    )


def _stakes(entry: StakesEntry) -> Stakes:
    outcome, width = Column(**dict(entry.outcome)), len(entry.outcome.labels)
    payoffs, shares = (_floats(flat).reshape(-1, width) for flat in (entry.payoffs, entry.shares))
    return Stakes(outcome, entry.objective, payoffs, _floats(entry.column_costs), shares)


def _from_entry(entry: TreeEntry, schema: Schema) -> Tree:
    surrogates = tests = equations = None
    if (own := entry.surrogates) is not None:
        figures = map(_floats, (own.agreement, own.adjusted, own.improvement))
        surrogates = Surrogates(starts_of(_ints(own.n_surrogates)), _splits(own, schema), *figures)
    if entry.tests is not None:
        tests = Tests(*(_floats(values) for _, values in entry.tests))
    if (linear := entry.equations) is not None:
        equations = Equations(
            _floats(linear.intercept),
            starts_of(_ints(linear.n_terms)),
            _ints(linear.column),
            _ints(linear.least_rank),
            _floats(linear.coefficient),
            _floats(linear.fill),
            starts_of(_ints([len(column.labels) for column in schema.columns])),
            _ints(linear.rank),
            _floats(linear.explained),
        )
    return Tree(
        _ints(entry.n_children),
        _splits(entry, schema),
        _ints(entry.n_rows),
        _floats(entry.weight),
        _floats(entry.impurity),
        _floats(entry.value).reshape(len(entry.n_children), -1),
        surrogates,
        tests,
        equations,
        None if entry.is_forced is None else np.array(entry.is_forced, bool),
        Kernel(*(_floats(values) for _, values in entry.kernel)) if entry.kernel else None,
        Box(*(_floats(values) for _, values in entry.box)) if entry.box else None,
    )


def _splits(entry: SplitsEntry, schema: Schema) -> Splits:
    column = _ints(entry.column)
    return Splits(
        column,
        np.array([*(known.is_nominal for known in schema.columns), False])[column],
        np.array(entry.is_strict, bool),
        _ints(entry.other_branch),
        _ints(entry.missing_branch),
        starts_of(_ints(entry.n_points)),
        _floats(entry.points),
        _ints(entry.point_branch),
    )


def _ints(values: list[int]) -> Ints:
    return np.array(values, np.int64)


def _floats(values: list[float]) -> Floats:
    return np.array(values, np.float64)
