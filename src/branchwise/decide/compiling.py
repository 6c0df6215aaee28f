"""Checking a problem and parsing it into its form, with all of its faults found in one go."""

from collections.abc import Iterable
from dataclasses import replace

from branchwise.decide.batch import LARGEST_PAYOFF, Batch
from branchwise.decide.causes import NOTHING_TO_SOLVE, ProblemTree
from branchwise.decide.expressions import UNREADABLE, ZERO
from branchwise.decide.faults import REPORTED as REPORTED
from branchwise.decide.faults import Faults, Place
from branchwise.decide.form import END, Arc, Form, Site, Term
from branchwise.decide.network import Network
from branchwise.decide.odds import OddsBook
from branchwise.decide.problem import OBJECTIVES, Branch, Node, Problem
from branchwise.decide.scope import Scope
from branchwise.decide.utility import Linear, Number, Utility, UtilityLike, as_utility
from branchwise.decide.walking import post_order
from branchwise.errors import BranchwiseError, listed, suggestion


def compiled(
    problem: Problem,
    utility: UtilityLike | None = None,
    wealth: Number | None = None,
    faults: Faults | None = None,
) -> Form:
    """Return a problem's form, or raise all its faults along with those already found."""
    if isinstance(problem, ProblemTree):
        raise Place(problem.source).error(NOTHING_TO_SOLVE)
    if not isinstance(problem, Problem):
        raise BranchwiseError(
            f"Expected a Problem, not a {type(problem).__name__}. Open a file with"
            " branchwise.decide.load, or wrap a tree as Problem(tree)."
        )
    if utility is not None:
        problem = replace(problem, utility=as_utility(utility))
    if wealth is not None:
        problem = replace(problem, wealth=wealth)
    return _Compiler(problem, faults or Faults()).form()


class _Compiler:
    def __init__(self, problem: Problem, faults: Faults) -> None:
        self.problem, self.faults, self.file = problem, faults, Place(problem.source)
        self.scope = Scope(problem.variables, self.file, faults, problem.subtrees)
        self.odds = OddsBook(self.scope)
        self.sites = [Site("end", "", (), self.file)]
        self.arcs: dict[object, Arc] = {None: Arc("", Term(ZERO, self.file), END)}

    def form(self) -> Form:
        problem, scope = self.problem, self.scope
        if problem.objective not in OBJECTIVES:
            self.faults.unknown(self.file, "objective", problem.objective, OBJECTIVES)
        nodes = self._nodes()
        options: dict[str, dict[str, None]] = {}
        for node in nodes:
            if node.kind == "decision":
                options.setdefault(node.name, {}).update(dict.fromkeys(node.branches))
        self.odds.declare(problem.events, options)
        for node in nodes:
            self._site(node)
        utility_place = self.file.at(next(iter(problem.utility.terms()), None), "utility")
        form = Form(
            self.file,
            -1 if problem.objective == "minimize" else 1,
            {name: term for name, term in scope.variables.items() if name not in self.scope.broken},
            scope.ranges,
            scope.distributions,
            self.odds.rows,
            Network(self.odds.tables),
            self.sites,
            self._arc("", problem.tree, self.file.at(None, "tree")),
            self._utility(utility_place),
            utility_place,
            self.scope.term(problem.wealth, self.file.at(None, "wealth")),
        )
        self._check_numbers(form)
        self._check_order(form)
        self.faults.stop_if_any()
        return form

    def _utility(self, place: Place) -> Utility:
        if any(term is REPORTED for term in self.problem.utility.terms()):
            return Linear()
        names = self.faults.attempt(place, self.problem.utility.names)
        is_sound = (
            names is not None
            and self.scope.are_known(names, place)
            and not names & self.scope.broken
        )
        return self.problem.utility if is_sound else Linear()

    def _nodes(self) -> list[Node]:
        """Return each node once, after those below it."""

        def below(item: object) -> Iterable[object]:
            if isinstance(item, Node):
                return item.branches.values()
            if not isinstance(item, Branch):
                raise self.file.error(f"a Branch leads to a Decision or a Chance, not to {item!r}.")
            return () if item.then is None else [item.then]

        def on_cycle(items: list[object]) -> None:
            names = [item.name for item in items if isinstance(item, Node)]
            raise self.file.error(f"the tree leads back to itself, through {listed(names)}.")

        roots: list[object] = [self.problem.tree]
        return [item for item in post_order(roots, below, on_cycle) if isinstance(item, Node)]

    def _site(self, node: Node) -> None:
        place = self.file.at(node.name, f"{node.kind} {node.name!r}")
        odds = {label: branch.p for label, branch in node.branches.items() if branch.p is not None}
        counts = {
            k: branch.count for k, branch in node.branches.items() if branch.count is not None
        }
        row, outcomes = None, tuple(node.branches)
        if not node.branches:
            self.faults.add(place, "it has no branches.")
        elif node.kind == "decision":
            if odds or counts:
                self.faults.add(
                    place, "its branches have a p. If it is not chosen, call it chance."
                )
        elif node.name in self.problem.events:
            if odds or counts:
                self.faults.add(place, "its odds are declared under events, so it takes no p here.")
            table = self.odds.tables.get(node.name)
            if table and self.odds.has_outcomes(node.branches, node.name, table.outcomes, place):
                outcomes = table.outcomes
        elif counts and (odds or len(counts) < len(node.branches)):
            self.faults.add(place, "give every branch a count, or every branch a p.")
        elif counts or len(odds) == len(node.branches):
            row = self.odds.row(node.name, (), counts or odds, place, bool(counts))
        elif lacking := [
            label
            for label, branch in node.branches.items()
            if label not in odds and branch.payoff is not REPORTED
        ]:
            message = f"there is no p for {listed(lacking)}, as in {{p: 0.5, payoff: 10}}."
            if not odds and self.problem.events:
                hint = suggestion(node.name, self.problem.events)
                message = f"its branches have no p, and it is not a declared event. {hint}"
            self.faults.add(place, message)
        position = {outcome: index for index, outcome in enumerate(outcomes)}
        arcs = tuple(
            self._arc(label, branch, place.at(label, f"branch {label!r}"), position[label])
            for label, branch in node.branches.items()
        )
        self.arcs[node] = Arc("", Term(ZERO, place), len(self.sites))
        self.sites.append(Site(node.kind, node.name, arcs, place, row))

    def _arc(self, label: str, branch: Branch, place: Place, outcome: int = 0) -> Arc:
        """Return a branch as an arc. A subtree that starts with a payoff adds it to this one."""
        chain = [branch]
        while isinstance(chain[-1].then, Branch) and chain[-1].then not in self.arcs:
            chain.append(chain[-1].then)
        arc = self.arcs[chain[-1].then]
        for link in reversed(chain):
            payoff, later = self.scope.term(link.payoff, place), arc.payoff.expression
            if later.steps != ZERO.steps and payoff.expression is not UNREADABLE:
                is_later = later is UNREADABLE or payoff.expression.steps == ZERO.steps
                payoff = Term(later if is_later else payoff.expression.plus(later), payoff.place)
            arc = self.arcs[link] = Arc(label, payoff, arc.site, outcome)
        return arc

    def _check_numbers(self, form: Form) -> None:
        batch = Batch(form)
        for index, row in enumerate(form.rows):
            if all(self.scope.is_sound(term) for term in row.terms if term):
                self.faults.attempt(row.place, batch.odds, index)
        payoffs = [arc.payoff for site in form.sites for arc in site.arcs]
        for term in filter(self.scope.is_sound, (*payoffs, form.start.payoff, form.wealth)):
            self.faults.attempt(term.place, batch.value, term, LARGEST_PAYOFF)
        self.faults.attempt(form.utility_place, batch.check_utility)

    def _check_order(self, form: Form) -> None:
        """A decision that an event is given must be made once, and before it, on every path."""
        if all(table.rows for table in self.odds.tables.values()):
            return
        nothing: frozenset[str] = frozenset()
        made = {form.start.site: (nothing, nothing)}  # On every path to a site, and on some.
        for index in range(form.start.site, END, -1):
            site, (always, ever) = form.sites[index], made[index]
            if form.tracks(site) and site.kind == "decision":
                if site.name in ever:
                    self.faults.add(
                        site.place, "an event is given this decision, so a path can make it once."
                    )
                always, ever = always | {site.name}, ever | {site.name}
            elif form.tracks(site):
                for name in sorted(set(form.network.deciders(site.name)) - always):
                    self.faults.add(
                        site.place, f"it depends on {name!r}, which is not yet decided."
                    )
            for arc in site.arcs:
                others = made.get(arc.site, (always, ever))
                made[arc.site] = (always & others[0], ever | others[1])
