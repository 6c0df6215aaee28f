"""`branchwise explain`"""

from typing import Annotated

from typer import Argument

from branchwise.cli import subjects
from branchwise.cli.options import AsJson, reads_tables
from branchwise.cli.terminal import print_json
from branchwise.data.read_options import ReadOptions


@reads_tables
def explain(
    model: Annotated[str, Argument(help="A file saved by 'fit --out'.")],
    data: subjects.Data = None,
    row: subjects.Row = None,
    settings: subjects.Settings = None,
    as_json: AsJson = False,
    *,
    reading: ReadOptions,
) -> None:
    """Say why one row gets its answer, and what would change it."""
    import branchwise as bw

    loaded = subjects.open_model(model)
    explanation = bw.explain(loaded, subjects.read_row(loaded, data, row, settings, reading))
    if as_json:
        print_json(explanation.as_dict())
    else:
        print(explanation)
