"""What the engine asks of a table's columns, however they are kept."""

from typing import NamedTuple, Protocol, Self

from branchwise.growth.search import Candidate
from branchwise.growth.state import POSITION_BITS, Record, Rows, Scratch, copy
from branchwise.runtime.arrays import Bools, Bytes, Indices, Ints
from branchwise.runtime.compiling import dispatched, kernel, signed, subroutine, unsigned
from branchwise.runtime.threads import Team


class Span(NamedTuple):
    """The columns that one thread works on."""

    first: int
    stop: int


class Room(NamedTuple):
    """How much of each kind of scratch memory one thread may fill."""

    cells: int
    merged_cells: int
    merged_rows: int
    histogram: int


class Store(Protocol):
    """The first four methods are compiled."""

    @property
    def is_categorical(self) -> Bools: ...

    def cursors(self, node: Record, span: Span) -> tuple[int, int]:
        """Return where `candidate_at` starts and stops."""

    def candidate_at(
        self, rows: Rows, scratch: Scratch, node: Record, span: Span, cursor: int, counts_rows: bool
    ) -> tuple[Candidate, int]:
        """Return a column's cells in order, and the cursor of the next column."""

    def mark_sides(self, rows: Rows, node: Record, best: Record, level_side: Bytes) -> None:
        """Write each row's side to `rows.destination`, and set the node's rows around the cut."""

    def partition(self, rows: Rows, node: Record, middle: int, span: Span, spill: Ints) -> None:
        """Move the node's cells to its children, which meet at position `middle`."""

    def blank(self) -> Self:
        """Return a store like this one, with room for its own cells."""

    def select(self, source: Self, destination: Indices, n_kept: int, team: Team) -> None:
        """Fill this store with the rows of `source` that have a destination below `n_kept`."""

    def spans(self, n_threads: int) -> list[Span]:
        """Return spans of about equal work. There is only one if threads cannot share a node."""

    def room_needed(self, n_labels: int) -> Room: ...


cursors = dispatched(Store.cursors)
candidate_at = dispatched(Store.candidate_at)
mark_sides = dispatched(Store.mark_sides)
partition = dispatched(Store.partition)


@subroutine
def move_cells(source: Ints, target: Ints, destination: Indices, middle: int, spill: Ints) -> int:
    """Renumber cells and put those bound below `middle` first, in order. Return how many."""
    n_left = 0
    for index in range(len(source)):
        cell = source[index]
        position = signed(destination[cell & POSITION_BITS])
        # Writing to both sides and advancing one costs less than a branch that cannot be foreseen.
        moved = (cell & ~POSITION_BITS) | position
        target[unsigned(n_left)] = spill[unsigned(index - n_left)] = moved
        n_left += position < middle
    copy(spill[: len(source) - n_left], target[n_left:])
    return n_left


@kernel
def select_cells(source: Ints, target: Ints, destination: Indices, n_kept: int, spill: Ints) -> int:
    """Run `move_cells` on each row of a table of cells. Return how many the last one kept."""
    n_cells = 0
    for slot in range(len(source)):
        n_cells = move_cells(source[slot], target[slot], destination, n_kept, spill)
    return n_cells
