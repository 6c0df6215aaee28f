"""A payoff table as a problem: a row for each option, a column for each state."""

import re
from dataclasses import replace
from typing import Any

import polars as pl

from branchwise.data.reading import TableFile
from branchwise.data.reading.columns import Typist
from branchwise.data.reading.grid import Grid
from branchwise.data.reading.options import ReadOptions
from branchwise.decide.compiling import REPORTED, compiled
from branchwise.decide.faults import Faults, Place, Text
from branchwise.decide.problem import Chance, Decision, Event, Problem
from branchwise.errors import option, repeating
from branchwise.runtime.files import FilePath

EVENT, MOST_CELLS = "State", 100_000
_ODDS = re.compile(
    r"(p|pr|probs?|(prior )?probabilit(y|ies)|priors?|chances?|likelihoods?)"
    r"\.?:?( ?\(.*\)| of .*)?",
    re.IGNORECASE,
)
_COSTS = re.compile(r"\b(costs?|loss|losses|expenses?)\b", re.IGNORECASE)
_LEFT_AS_TEXT = re.compile(r"\d+ ?/ ?\d+|rest", re.IGNORECASE)


def read_payoff_table(path: FilePath, objective: str | None, reading: dict[str, Any]) -> Problem:
    table, file, faults = _open(path, ReadOptions(**reading)), Place(str(path)), Faults()
    grid, source = table._table, table.source
    corner, *states = table.names
    if not states or states[0] == "column_2":
        raise file.error(
            "a payoff table has a column that names the options, then a named column for each"
            " state."
        )
    if len(states) * grid.cells.height > MOST_CELLS:
        raise file.error(f"a payoff table may have at most {MOST_CELLS:,} cells.")
    rows: dict[str, dict[str, Any]] = {}
    for line, (label, *cells) in zip(grid.lines, grid.cells.cast(pl.String).rows(), strict=True):
        place = file._replace(line=line)
        if label is None or label in rows:
            faults.add(place, f"{label!r} is here twice." if label else "this row has no name.")
            continue
        row = rows[Text(label).on(line)] = {}
        for state, cell in zip(states, cells, strict=True):
            if cell is None:
                faults.add(place.at(None, f"column {state!r}"), "this cell is empty.")
            row[state] = REPORTED if cell is None else Text(cell).on(line)
    if any(map(_ODDS.fullmatch, states)):  # The states run down the side.
        rows = {s: {label: row[s] for label, row in rows.items()} for s in states}
    odds = [label for label in rows if _ODDS.fullmatch(label)]
    if len(odds) > 1 or len(odds) == len(rows):
        raise file.error("a payoff table has one or more options, and one row of probabilities.")
    if objective is None and _COSTS.search(corner):
        raise file.error(
            f"the table is headed {corner!r}. Set {option('objective', 'minimize')} if lower"
            f" numbers are better, or else {option('objective', 'maximize')}."
        )
    _read_numbers(rows, odds, table)
    if odds:
        p = rows.pop(odds[0])
    else:
        p = dict.fromkeys(states, f"1/{len(states)}")
        source.notice("no row is named 'probability', so each state is taken to be as likely.")
    problem = Problem(
        Decision("Option", {label: Chance(EVENT, row) for label, row in rows.items()}),
        events={Text(EVENT).on(getattr(odds and odds[0], "line", None)): Event(p)},
        objective=objective or "maximize",
        source=str(path),
    )
    compiled(problem, faults=faults)
    return problem


def _open(path: FilePath, options: ReadOptions) -> TableFile:
    """Open the table. Beside an empty corner, a row of numbers is the states' names."""
    with repeating():
        grid = TableFile(path, options)._table
    if options.header is None and grid.cells[0, 0] is None and "column_2" in grid.cells.columns:
        options = replace(options, header=grid.lines[0])
    return TableFile(path, options)


def _read_numbers(rows: dict[str, dict[str, Any]], odds: list[str], table: TableFile) -> None:
    """Replace each cell by its plain number. All cells settle the decimal mark together."""
    cells = [
        (label, state, cell)
        for label, row in rows.items()
        for state, cell in row.items()
        if cell is not REPORTED and not (label in odds and _LEFT_AS_TEXT.fullmatch(cell))
    ]
    frame = pl.DataFrame(
        {
            "payoffs": [None if label in odds else str(cell) for label, _, cell in cells],
            "probability": [str(cell) if label in odds else None for label, _, cell in cells],
        },
        {"payoffs": pl.String, "probability": pl.String},
    )
    grid = Grid(frame, pl.Series([cell.line for _, _, cell in cells]))
    typed = Typist(grid, table.source, table._delimiter).typed(
        dict.fromkeys(frame.columns, "number")
    )
    for (label, state, cell), payoff, p in zip(cells, *typed, strict=True):
        if (number := p if label in odds else payoff) is not None:
            rows[label][state] = Text(number).on(cell.line)
