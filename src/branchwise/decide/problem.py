"""A decision problem as it is written: plain data, the same from a file or from Python."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, TypeAlias

from branchwise.decide.faults import Place, no_such
from branchwise.decide.utility import Linear, Number, Utility, UtilityLike, as_utility
from branchwise.errors import BranchwiseError

REST = "rest"
OBJECTIVES = ("maximize", "minimize")
_SPELLINGS = {
    f"{way}{end}": f"{way}imize" for way in ("max", "min") for end in ("", "imize", "imise")
}

BranchLike: TypeAlias = "Branch | Node | Number"


@dataclass(frozen=True, eq=False)
class Branch:
    """A payoff, and `then` what follows it, if anything. Below a `Chance`, `p` is its probability.

    Any number may be an expression, and one `p` of a node may be "rest". Branches that lead to the
    same object share that subtree. In place of `p`, each branch of a node may have the `count` of
    times that it was seen, and then simulation draws the probabilities.
    """

    payoff: Number = 0
    then: "Node | Branch | None" = field(default=None, repr=False)
    p: Number | None = None
    count: Number | None = None


@dataclass(frozen=True, eq=False, init=False, repr=False)
class Node:
    kind: ClassVar[str]
    name: str
    branches: Mapping[str, Branch]

    def __init__(self, name: str, branches: Mapping[Any, BranchLike]) -> None:
        if not isinstance(name, str) or not isinstance(branches, Mapping):
            raise BranchwiseError(f"A {self.kind} takes a name and a dict of branches by label.")
        _set(self, name=name, branches={k: as_branch(v) for k, v in labelled(branches).items()})

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name!r}: {', '.join(self.branches)}>"


class Decision(Node):
    """A choice among branches, each a `Branch`, a bare payoff or a bare node."""

    kind = "decision"


class Chance(Node):
    """Something that happens. If `name` is a declared event, its branches need no `p`."""

    kind = "chance"


@dataclass(frozen=True)
class Variable:
    """A named number: `low` and `high` serve sensitivity, and `distribution` simulation."""

    value: Number
    low: Number | None = None
    high: Number | None = None
    distribution: str | None = None


@dataclass(frozen=True)
class Dirichlet:
    """Shares of a whole, from a count for each label. In expressions each is `name.label`."""

    counts: Mapping[Any, Number]


@dataclass(frozen=True)
class Event:
    """Odds as they are known. `p` nests one level for each event or decision in `given`.

    In place of `p`, `counts` says how often each outcome was seen. Their shares are then the
    probabilities, and simulation draws those from a Dirichlet distribution.
    """

    p: Mapping[Any, Any] | str | None = None
    given: Sequence[str] = ()
    counts: Mapping[Any, Any] | None = None
    source: str | None = field(default=None, compare=False)  # The file that was counted.

    def __post_init__(self) -> None:
        _set(self, given=(self.given,) if isinstance(self.given, str) else tuple(self.given))

    @staticmethod
    def from_data(
        data: Any,
        column: str,
        given: str | Sequence[str] | Mapping[str, str] = (),
        *,
        weight: str | None = None,
        prior: float = 0,
        outcomes: Sequence[str] = (),
    ) -> "Event":
        """Return the event whose counts are those of a column, in a frame or a file.

        `given` names columns, or maps the problem's names to them. `weight` is a column of
        frequencies, `prior` is added to every count, and `outcomes` may list some never seen.

        >>> Event.from_data("example:weather", "play").counts
        {'no': 5, 'yes': 9}
        """
        from branchwise.decide.files.counting import counted_event, open_columns

        names = [given] if isinstance(given, str) else given
        columns = dict(names) if isinstance(names, Mapping) else {name: name for name in names}
        return counted_event(open_columns(data), column, columns, weight, prior, outcomes)


@dataclass(frozen=True, eq=False, init=False)
class Problem:
    """A tree with its variables and events. `subtrees` only names shared parts, for saving.

    >>> from branchwise.decide import Branch, Chance, Decision, Problem, solve
    >>> coin = Chance("Coin", {"heads": Branch(90, p=0.5), "tails": Branch(0, p="rest")})
    >>> bet = Decision("Bet?", {"Bet": Branch("-stake", coin), "Pass": 0})
    >>> solve(Problem(bet, variables={"stake": 30})).value
    15.0
    """

    tree: Branch
    variables: Mapping[str, Variable | Dirichlet]
    events: Mapping[str, Event]
    objective: str
    utility: Utility
    wealth: Number
    title: str
    subtrees: Mapping[str, Branch | Node] = field(repr=False)
    source: str | None  # The file that it came from, for messages.

    def __init__(
        self,
        tree: Branch | Node,
        variables: Mapping[str, Variable | Dirichlet | Number] | None = None,
        events: Mapping[str, Event] | None = None,
        *,
        objective: str = "maximize",
        utility: UtilityLike | None = None,
        wealth: Number = 0,
        title: str = "",
        subtrees: Mapping[str, Branch | Node] | None = None,
        source: str | None = None,
    ) -> None:
        _set(
            self,
            tree=as_branch(tree),
            variables={
                name: given if isinstance(given, Variable | Dirichlet) else Variable(given)
                for name, given in labelled(variables or {}).items()
            },
            events=labelled(events or {}),
            objective=as_objective(objective),
            utility=Linear() if utility is None else as_utility(utility),
            wealth=wealth,
            title=title,
            subtrees=dict(subtrees or {}),
            source=source,
        )

    def with_values(self, values: Mapping[str, Number]) -> "Problem":
        """Return a copy in which some variables have other values."""
        variables = dict(self.variables)
        for name, value in values.items():
            if isinstance(variables.get(name.partition(".")[0]), Dirichlet):
                raise Place(self.source).error(
                    f"{name!r} comes from the counts of a Dirichlet. Change those, or sweep a part."
                )
            if not isinstance(variable := variables.get(name), Variable):
                raise Place(self.source).error(no_such("variable", name, variables))
            variables[name] = replace(variable, value=value)
        return replace(self, variables=variables)


def as_objective(written: str) -> str:
    text = written if isinstance(written, str) else str(written)
    return _SPELLINGS.get(text.strip().lower(), text)


def as_branch(given: BranchLike) -> Branch:
    if isinstance(given, Branch):
        return given
    return Branch(then=given) if isinstance(given, Node) else Branch(given)


def labelled(items: Mapping[Any, Any]) -> dict[str, Any]:
    """Return a mapping whose keys are text, as in a file."""
    if not isinstance(items, Mapping):
        raise BranchwiseError(f"Expected a dict by name, not a {type(items).__name__}.")
    result = {key if isinstance(key, str) else str(key): item for key, item in items.items()}
    if len(result) < len(items):
        raise BranchwiseError(f"Two of the labels {list(items)} are the same as text.")
    return result


def _set(frozen: object, **fields: object) -> None:
    vars(frozen).update(fields)
