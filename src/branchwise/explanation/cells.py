"""A table's cells as a model encodes them, for work that changes or shows them."""

from typing import Any

import numpy as np

from branchwise.data.encoding import encode
from branchwise.data.tables import as_table
from branchwise.errors import BranchwiseError, suggestion
from branchwise.model.model import Model
from branchwise.runtime.arrays import Floats


def cells_of(model: Model, X: Any) -> Floats:
    """Return a new array, stored column by column. An unneeded column that X lacks is all gaps."""
    table, schema = as_table(X), model.schema
    if not table.n_rows:
        raise BranchwiseError("The table has no rows.")
    offered = set(table.names if table.names and schema.has_names else schema.names)
    present = {i for i, c in enumerate(schema.columns) if c.kind != "unused" and c.name in offered}
    present.update(model.used_columns)
    matrix = encode(table, schema, sorted(present), model.training.learner)
    cells = np.array(matrix.array(), np.float64, order="F")
    cells[:, [index for index in range(cells.shape[1]) if index not in present]] = np.nan
    return cells


def column_index(model: Model, name: object) -> int:
    """Return the place of a column that is given by its name, or by its place."""
    names = model.schema.names
    if isinstance(name, int | np.integer) and 0 <= name < len(names):
        return int(name)
    if name not in names:
        raise BranchwiseError(f"The model has no column {name!r}. {suggestion(str(name), names)}")
    return names.index(str(name))
