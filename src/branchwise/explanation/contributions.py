"""SHAP values as users get them."""

import sys
from dataclasses import dataclass, fields
from typing import Any, Literal

import numpy as np
import polars as pl

from branchwise.data.schema import Schema
from branchwise.errors import BranchwiseError, counted
from branchwise.explanation.tracing import value_text
from branchwise.runtime.arrays import Floats
from branchwise.runtime.wording import amount, columns_text, label_text, quoted

Scale = Literal["prediction", "probability", "log-odds", "log", "score", "votes"]

_MOST_COLUMNS_PRINTED = 15


@dataclass(frozen=True, eq=False, repr=False)
class ShapExplanation:
    """A row's `base_values` plus its `values` is the model's output, on the given `scale`.

    `values` is (rows, columns), or (rows, columns, classes) with an output for each class. `data`
    holds the rows as numbers, with codes for labels. To the shap package this is one of its own
    `Explanation`s, and indexing it, or asking for anything else that those have, gives one.
    """

    values: Floats
    base_values: Floats
    data: Floats
    scale: Scale
    schema: Schema

    @property
    def feature_names(self) -> list[str]:
        return list(self.schema.names)

    @property
    def output_names(self) -> list[str] | None:
        labels = self.schema.target.labels
        return list(map(label_text, labels)) if self.values.ndim == 3 else None

    @property
    def shape(self) -> tuple[int, ...]:
        return self.values.shape

    def __len__(self) -> int:
        return len(self.values)

    def output_words(self, slot: int | None = None) -> str:
        """Return what the values add up to: for one class, or else for any."""
        target = self.schema.target
        name = quoted(target.name)
        if not target.labels:
            return f"the logarithm of {name}" if self.scale == "log" else f"the predicted {name}"
        slot = slot if self.values.ndim == 3 else 1
        subject = f"each {name}" if slot is None else f"{name} = {quoted(target.labels[slot])}"
        return f"the {self.scale} {'for' if self.scale == 'votes' else 'of'} {subject}"

    def mean_sizes(self) -> Floats:
        """Return each column's mean absolute value, over the rows and any classes."""
        return np.asarray(abs(self.values).mean(axis=(0, 2)[: self.values.ndim - 1]))

    def to_frame(self) -> pl.DataFrame:
        """Return `row` (from 0), any `class`, `base_value`, and then each column's values."""
        n_rows, n_columns = self.values.shape[:2]
        by_output = self.values.reshape(n_rows, n_columns, -1)
        n_outputs, names = by_output.shape[2], self.schema.names
        keys = {"row": pl.Series(np.arange(n_rows).repeat(n_outputs))}
        if self.values.ndim == 3:
            slots = np.tile(np.arange(n_outputs), n_rows)
            keys["class"] = pl.Series(self.schema.target.labels).gather(slots)
        keys["base_value"] = pl.Series(self.base_values.ravel())
        prefix = ""
        while any(prefix + key in names for key in keys):
            prefix += "_"
        columns = [pl.Series(name, by_output[:, i].ravel()) for i, name in enumerate(names)]
        return pl.DataFrame([*(own.alias(prefix + key) for key, own in keys.items()), *columns])

    def __repr__(self) -> str:
        sizes = self.mean_sizes()
        order = np.argsort(-sizes, kind="stable")[:_MOST_COLUMNS_PRINTED]
        rows = [[quoted(self.schema.names[index]), amount(sizes[index], 3)] for index in order]
        lines = [
            f"SHAP values of {counted(len(self), 'row')}, which add up to {self.output_words()}.",
            columns_text([["column", "mean size"], *rows]),
        ]
        if n_left := len(sizes) - len(order):
            lines.append(f"  And {counted(n_left, 'column')} with less.")
        return "\n".join(lines)

    def to_shap(self) -> Any:
        """Return a `shap.Explanation`, which shows labels and times as they are written."""
        try:
            import shap
        except ImportError:
            raise BranchwiseError(
                "This needs the shap package. Without it, use .values, .base_values or .to_frame()."
            ) from None
        shown = None
        if not self.schema.is_plain:
            shown = self.data.astype(object)
            for index, column in enumerate(self.schema.columns):
                if column.kind != "numeric" or column.origin:
                    distinct, places = np.unique(self.data[:, index], return_inverse=True)
                    texts = np.array([value_text(column, value) for value in distinct], object)
                    shown[:, index] = texts[places]
        return shap.Explanation(
            self.values,
            self.base_values,
            self.data,
            shown,
            feature_names=self.feature_names,
            output_names=self.output_names,
        )

    def __getitem__(self, index: Any) -> Any:
        return self.to_shap()[index]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or "shap" not in sys.modules:
            raise AttributeError(f"SHAP values have no attribute {name!r}.")
        return getattr(self.to_shap(), name)

    # shap's plots ask `isinstance`, which falls back on this. Inheriting instead would make
    # everyone install shap, and wait seconds for it to load.
    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        return getattr(sys.modules.get("shap"), "Explanation", type(self))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), tuple(getattr(self, field.name) for field in fields(type(self)))
