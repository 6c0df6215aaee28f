"""`branchwise predict`"""

from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from branchwise.cli.options import AsJson, Cluster, Jobs, connection, reads_tables
from branchwise.cli.terminal import announce_compiling, check_output, showing_progress, tell

if TYPE_CHECKING:
    from branchwise.data.read_options import ReadOptions


@reads_tables
def predict(
    model: Annotated[str, Argument(help="A file saved by 'fit --out'.")],
    data: Annotated[str, Argument(help="A table with the columns that the model uses.")],
    out: Annotated[
        str | None,
        Option(metavar="FILE", help="Write .csv, .tsv, .xlsx or .parquet, not to the screen."),
    ] = None,
    jobs: Jobs = None,
    cluster: Cluster = None,
    as_json: AsJson = False,
    *,
    reading: "ReadOptions",
) -> None:
    """Add a saved model's predictions to each row of a table."""
    import branchwise as bw
    from branchwise.data.reading import TableFile
    from branchwise.data.writing import delimited_text, table_format, write_table
    from branchwise.errors import BranchwiseError, counted
    from branchwise.explanation.predictions import with_predictions

    if cluster is not None:
        from branchwise.explanation.predicting_files import predict_files

        if out is None or as_json:
            raise BranchwiseError("With --cluster, predictions go to the folder that --out names.")
        loaded = bw.load(model)
        with connection(cluster) as client, showing_progress("Predicting"):
            n_rows = predict_files(client, loaded, data, reading, out)
        tell(f"Wrote {counted(n_rows, 'row')} to the folder {out}.")
        return
    check_output(out, model, data)
    if out is not None:
        table_format(out)
    announce_compiling()
    loaded = bw.load(model)
    rows, predictors = TableFile(data, reading).read_for(loaded.schema, loaded.used_columns)
    result = with_predictions(rows, loaded, predictors, jobs)
    if out is not None:
        write_table(result, out)
        tell(f"Wrote {counted(result.height, 'row')} to {out}.")
    if as_json:
        print(result.write_json())
    elif out is None:
        print(delimited_text(result), end="")
