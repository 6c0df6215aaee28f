"""`branchwise dependence`"""

from typing import Annotated

from typer import Argument, Option

from branchwise.cli import findings, subjects
from branchwise.cli.options import AsJson, Jobs, reads_tables
from branchwise.cli.terminal import showing_progress
from branchwise.data.read_options import ReadOptions
from branchwise.runtime.wording import amount, columns_text, quoted


@reads_tables
def dependence(
    model: Annotated[str, Argument(help="A file saved by 'fit --out'.")],
    data: Annotated[str, Argument(help="The rows to average over.")],
    column: Annotated[list[str], Option(metavar="NAME", help="The column to vary. Up to two.")],
    grid: Annotated[int | None, Option(metavar="N", min=2, help="Values of each column.")] = None,
    max_rows: Annotated[int, Option(metavar="N", min=1, help="Sample a longer table.")] = 10_000,
    label: findings.ClassLabel = None,
    out: findings.TableOut = None,
    chart: findings.ChartFile = None,
    jobs: Jobs = None,
    as_json: AsJson = False,
    *,
    reading: ReadOptions,
) -> None:
    """Show how a saved model's mean answer depends on a column (partial dependence)."""
    from branchwise.explanation.dependence import Dependence

    findings.check_outputs(out, chart, model, data)
    loaded = subjects.open_model(model)
    rows = subjects.read_columns(loaded, data, reading)
    with showing_progress("Averaging"):
        found = Dependence.of(loaded, rows, column, grid, max_rows, jobs)
    if chart is not None:
        from branchwise.drawing.charts.effects import draw_dependence

        findings.save_chart(lambda: draw_dependence(found, label), chart)
    frame = found.frame()
    findings.save_table(frame, out)
    if as_json:
        print(frame.write_json())
    elif out is None:
        lines = [
            ["missing" if value is None else quoted(value) for value in row[: len(column)]]
            + [amount(mean) for mean in row[len(column) :]]
            for row in frame.rows()
        ]
        print(columns_text([list(map(quoted, frame.columns)), *lines], len(column)))
