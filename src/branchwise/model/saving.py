"""Saving a model as versioned JSON, and loading it with every check."""

import gzip
import json
from dataclasses import fields
from typing import Any

import numpy as np
from pydantic import ValidationError

from branchwise.data.schema import TIME_KINDS, Column, Schema
from branchwise.errors import BranchwiseError, listed
from branchwise.model.file_format import FEATURES, FORMAT, VERSION, Envelope, ModelFile, TreeEntry
from branchwise.model.model import Model, PruningStep, Training, as_model
from branchwise.model.tree import Splits, Tree, starts_of
from branchwise.runtime.files import FilePath, read_bytes, write_bytes


def save(model: object, path: FilePath) -> None:
    """Write a model, or a fitted estimator's, as JSON; gzipped if the name ends in `.gz`.

    The file holds names, labels, splits and each node's summary, but no training rows.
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
        "categories": "categorical" in kinds,
        "costs": model.costs is not None,
        "ensemble": len(model.trees) > 1,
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
        "tree_weights": model.tree_weights,
        "trees": [_tree_entry(tree) for tree in model.trees],
    }


def _column_entry(column: Column) -> dict[str, Any]:
    values = ((field, getattr(column, field.name)) for field in fields(column))
    return {
        field.name: value
        for field, value in values
        if value != field.default or field.name == "kind"
    }


def _tree_entry(tree: Tree) -> dict[str, Any]:
    arrays = vars(tree) | tree.splits._asdict() | {"n_points": np.diff(tree.splits.start)}
    return {name: arrays[name].ravel().tolist() for name in TreeEntry.model_fields}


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
    )


def _from_entry(entry: TreeEntry, schema: Schema) -> Tree:
    column = np.array(entry.column, np.int64)
    splits = Splits(
        column,
        np.array([*(known.is_nominal for known in schema.columns), False])[column],
        np.array(entry.is_strict, bool),
        np.array(entry.other_branch, np.int64),
        np.array(entry.missing_branch, np.int64),
        starts_of(np.array(entry.n_points, np.int64)),
        np.array(entry.points, np.float64),
        np.array(entry.point_branch, np.int64),
    )
    return Tree(
        np.array(entry.n_children, np.int64),
        splits,
        np.array(entry.n_rows, np.int64),
        np.array(entry.weight, np.float64),
        np.array(entry.impurity, np.float64),
        np.array(entry.value, np.float64).reshape(len(column), -1),
    )
