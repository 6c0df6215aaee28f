"""What `importance`, `shap` and `dependence` share: writing a table and a chart."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated

from typer import Option

from branchwise.cli.terminal import check_output, tell
from branchwise.errors import BranchwiseError, counted

if TYPE_CHECKING:
    import polars as pl

    from branchwise.drawing.charts.style import Chart

ChartFile = Annotated[str | None, Option(metavar="FILE", help="Draw it as .svg, .png or .pdf.")]
TableOut = Annotated[
    str | None, Option(metavar="FILE", help="Write every value as .csv, .tsv, .xlsx or .parquet.")
]
ClassLabel = Annotated[str | None, Option(metavar="CLASS", help="The class to show.")]


def check_outputs(out: str | None, chart: str | None, *inputs: str | None) -> None:
    check_output(out, *inputs)
    check_output(chart, *inputs)
    if chart is not None and not chart.lower().endswith((".svg", ".png", ".pdf")):
        raise BranchwiseError(f"A chart is saved as .svg, .png or .pdf, so not as {chart}.")
    if out is not None:
        from branchwise.data.writing import table_format

        table_format(out)


def save_chart(make: Callable[[], "Chart"], path: str | None) -> None:
    if path is not None:
        make().save(path)
        tell(f"Wrote {path}.")


def save_table(frame: "pl.DataFrame", path: str | None) -> None:
    if path is not None:
        from branchwise.data.writing import write_table

        write_table(frame, path)
        tell(f"Wrote {counted(frame.height, 'row')} to {path}.")
