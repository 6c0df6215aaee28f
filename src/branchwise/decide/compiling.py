"""Checking a problem and parsing it into its form, with all of its faults found in one go."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any, TypeVar

from branchwise.decide.batch import LARGEST_PAYOFF, Batch
from branchwise.decide.causes import NOTHING_TO_SOLVE, ProblemTree
from branchwise.decide.distributions import FAMILIES, Distribution
from branchwise.decide.expressions import NAME, UNREADABLE, ZERO, parse, split_call
from branchwise.decide.faults import Faults, Place, ProblemError
from branchwise.decide.form import END, Arc, Form, Row, Site, Term, uncertain
from branchwise.decide.network import Network, Table
from branchwise.decide.problem import OBJECTIVES, REST, Branch, Event, Node, Problem, labelled
from branchwise.decide.utility import Linear, Number, Utility, UtilityLike, as_utility
from branchwise.decide.walking import post_order
from branchwise.errors import BranchwiseError, listed, suggestion

Result = TypeVar("Result")

# Stands for a value whose fault is already reported, so that one slip gives one message.
REPORTED: Any = type("Reported", (str,), {})("?")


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
        self.rows: list[Row] = []
        self.tables: dict[str, Table] = {}
        self.sites = [Site("end", "", (), self.file)]
        self.arcs: dict[object, Arc] = {None: Arc("", Term(ZERO, self.file), END)}
        self.broken: set[str] = set()  # Variables that have no value, for a reported reason.

    def form(self) -> Form:
        problem = self.problem
        if problem.objective not in OBJECTIVES:
            self.faults.unknown(self.file, "objective", problem.objective, OBJECTIVES)
        variables, values = self._variables()
        nodes = self._nodes()
        self._events(nodes)
        for node in nodes:
            self._site(node)
        utility_place = self.file.at(next(iter(problem.utility.terms()), None), "utility")
        form = Form(
            self.file,
            -1 if problem.objective == "minimize" else 1,
            {name: term for name, term in variables.items() if name not in self.broken},
            self._ranges(values),
            self._distributions(variables, values),
            self.rows,
            Network(self.tables),
            self.sites,
            self._arc("", problem.tree, self.file.at(None, "tree")),
            self._utility(utility_place),
            utility_place,
            self._term(problem.wealth, self.file.at(None, "wealth")),
        )
        self._check_numbers(form)
        self._check_order(form)
        self.faults.stop_if_any()
        return form

    def _attempt(self, place: Place, work: Callable[..., Result], *given: Any) -> Result | None:
        try:
            return work(*given)
        except ProblemError as error:
            for fault in error.faults:
                self.faults.add(*fault)
        except BranchwiseError as error:
            self.faults.add(place, str(error))
        return None

    def _term(self, written: object, place: Place) -> Term:
        place = place.at(written)
        expression = None if written is REPORTED else self._attempt(place, parse, written)
        if expression is None or not self._are_known(expression.names, place):
            return Term(UNREADABLE, place)
        return Term(expression, place)

    def _are_known(self, names: Iterable[str], place: Place) -> bool:
        unknown = sorted(name for name in names if name not in self.problem.variables)
        for name in unknown:
            if name.lower() == REST:
                self.faults.add(place, "rest can only stand alone, as a probability.")
            elif name in self.problem.subtrees:
                self.faults.add(place, f"{name!r} is a subtree. Write {{use: {name}}}.")
            elif name.lower() in ("nan", "inf", "infinity", "null", "none"):
                self.faults.add(place, f"this needs a finite number, not {name}.")
            else:
                self.faults.unknown(place, "variable", name, self.problem.variables)
        return not unknown

    def _is_sound(self, term: Term) -> bool:
        return term.expression is not UNREADABLE and self.broken.isdisjoint(term.expression.names)

    def _number(self, term: Term, values: Mapping[str, float]) -> float:
        """Return a term's value as written, or NaN if it has a fault."""
        if not self._is_sound(term):
            return math.nan
        if not math.isfinite(value := float(term.expression(values))):
            self.faults.add(term.place, "this has no finite value.")
            return math.nan
        return value

    def _variables(self) -> tuple[dict[str, Term], dict[str, float]]:
        terms = {}
        for name, variable in self.problem.variables.items():
            place = self.file.at(name, f"variable {name!r}")
            if not NAME.fullmatch(name) or name.lower() == REST:
                self.faults.add(
                    place, "a name is letters, digits and _, starts with a letter, and is not rest."
                )
            value = variable.value
            if isinstance(value, str) and (split_call(value) or [""])[0] in FAMILIES:
                self.faults.add(place, f'write it as {{value: NUMBER, distribution: "{value}"}}.')
                value = REPORTED
            terms[name] = self._term(value, place)

        def on_cycle(names: list[str]) -> None:
            self.broken.update(names)
            self.faults.add(terms[names[0]].place, f"it depends on itself: {' → '.join(names)}.")

        values: dict[str, float] = {}
        for name in post_order(terms, lambda name: sorted(terms[name].expression.names), on_cycle):
            values[name] = self._number(terms[name], values)
            if math.isnan(values[name]):
                self.broken.add(name)
        return {name: terms[name] for name in values}, values

    def _ranges(self, values: Mapping[str, float]) -> dict[str, tuple[float, float]]:
        ranges = {}
        for name, variable in self.problem.variables.items():
            if variable.low is None and variable.high is None:
                continue
            place = self.file.at(name, f"variable {name!r}")
            low, high = ranges[name] = (
                self._number(self._term(_either(variable.low, name), place), values),
                self._number(self._term(_either(variable.high, name), place), values),
            )
            if low > high:
                self.faults.add(place, f"its low, {low:g}, is above its high, {high:g}.")
        return ranges

    def _distributions(
        self, variables: Mapping[str, Term], values: Mapping[str, float]
    ) -> dict[str, Distribution]:
        written = {
            name: variable.distribution
            for name, variable in self.problem.variables.items()
            if variable.distribution is not None and variable.distribution is not REPORTED
        }
        drawn = uncertain(variables, written)
        distributions = {}
        for name, text in written.items():
            place = self.file.at(name, f"variable {name!r}").at(text)
            family, arguments = split_call(str(text)) or (str(text), [])
            if family not in FAMILIES:
                self.faults.unknown(place, "distribution", family, FAMILIES)
                continue
            parameters, needs, allows, _ = FAMILIES[family]
            usage = f"{family}({', '.join(parameters)})"
            if len(arguments) != len(parameters):
                self.faults.add(place, f"write it as {usage}, with no commas within a number.")
                continue
            terms = [self._term(argument, place) for argument in arguments]
            numbers = tuple(self._number(term, values) for term in terms)
            if others := {n for term in terms for n in term.expression.names} & drawn - {name}:
                self.faults.add(
                    place,
                    f"a distribution cannot use {listed(sorted(others))}, which is drawn too."
                    " To link them, write one as an expression of the other and a third variable.",
                )
            elif not any(map(math.isnan, numbers)) and not allows(*numbers):
                self.faults.add(place, f"{usage} needs {needs}.")
            distributions[name] = Distribution(family, numbers)
        return distributions

    def _utility(self, place: Place) -> Utility:
        if any(term is REPORTED for term in self.problem.utility.terms()):
            return Linear()
        names = self._attempt(place, self.problem.utility.names)
        is_sound = names is not None and self._are_known(names, place) and not names & self.broken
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

    def _events(self, nodes: list[Node]) -> None:
        events = self.problem.events
        if wrong := [name for name, event in events.items() if not isinstance(event, Event)]:
            raise self.file.error(f"give {listed(wrong)} as an Event(p, given).")
        options: dict[str, dict[str, None]] = {}
        for node in nodes:
            if node.kind == "decision":
                options.setdefault(node.name, {}).update(dict.fromkeys(node.branches))

        def on_cycle(names: list[str]) -> None:
            place = self.file.at(names[0], f"event {names[0]!r}")
            self.faults.add(place, f"it is given itself: {' → '.join(names)}.")

        keys = {name: name for name in events}  # The keys know their lines.
        for name in post_order(
            events, lambda name: [keys[g] for g in events[name].given if g in events], on_cycle
        ):
            place, given = self.file.at(name, f"event {name!r}"), tuple(events[name].given)
            for other in given:
                if other not in events and other in options:
                    self.tables[other] = Table(tuple(options[other]), (), {})
                elif other not in events:
                    self.faults.unknown(place, "event or decision", other, [*events, *options])
            if len(set(given)) < len(given):
                self.faults.add(place, "given names the same thing twice.")
            elif all(other in self.tables for other in given):
                self._table(name, events[name].p, given, place)

    def _table(self, name: str, p: object, given: tuple[str, ...], place: Place) -> None:
        parts: list[tuple[tuple[str, ...], Any]] = [((), p)]
        is_whole = True
        for other in (*given, None):
            deeper = []
            for labels, part in parts:
                here = _within(place, labels)
                inner = part.values() if isinstance(part, Mapping) else ()
                is_nested = {isinstance(x, Mapping) for x in inner if x is not REPORTED}
                if not inner or is_nested - {other is not None}:
                    if part is not REPORTED:
                        self.faults.add(here, _table_shape(given))
                    is_whole = False
                elif other is None:
                    deeper.append((labels, labelled(part)))
                else:
                    part = labelled(part)
                    is_whole &= self._has_outcomes(part, other, self.tables[other].outcomes, here)
                    deeper += [((*labels, label), item) for label, item in part.items()]
            parts = deeper
        rows, outcomes = {}, tuple(parts[0][1]) if parts else ()
        for labels, part in parts:
            if self._has_outcomes(part, name, outcomes, here := _within(place, labels)):
                rows[labels] = self._row(name, labels, {o: part[o] for o in outcomes}, here)
        if is_whole and rows:
            self.tables[name] = Table(outcomes, given, rows)

    def _has_outcomes(
        self, written: Mapping[str, Any], name: str, outcomes: tuple[str, ...], place: Place
    ) -> bool:
        absent, known = [outcome for outcome in outcomes if outcome not in written], set(outcomes)
        strange = [label for label in written if label not in known]
        for label in strange:
            hint = suggestion(label, absent or outcomes)
            self.faults.add(place.at(label), f"{name!r} has no outcome {label!r}. {hint}")
        if len(absent) > len(strange):
            self.faults.add(place, f"it leaves out {listed(absent)}, which {name!r} can be.")
        return not absent and not strange

    def _row(self, name: str, given: tuple[str, ...], p: Mapping[str, Any], place: Place) -> int:
        terms = tuple(
            None
            if isinstance(written, str) and written.strip().lower() == REST
            else self._term(written, place.at(label, f"probability of {label!r}"))
            for label, written in p.items()
        )
        if terms.count(None) > 1:
            self.faults.add(place, "only one probability can be the rest.")
        self.rows.append(Row(name, given, tuple(p), terms, place))
        return len(self.rows) - 1

    def _site(self, node: Node) -> None:
        place = self.file.at(node.name, f"{node.kind} {node.name!r}")
        odds = {label: branch.p for label, branch in node.branches.items() if branch.p is not None}
        row, outcomes = None, tuple(node.branches)
        if not node.branches:
            self.faults.add(place, "it has no branches.")
        elif node.kind == "decision":
            if odds:
                self.faults.add(
                    place, "its branches have a p. If it is not chosen, call it chance."
                )
        elif node.name in self.problem.events:
            if odds:
                self.faults.add(place, "its odds are declared under events, so it takes no p here.")
            table = self.tables.get(node.name)
            if table and self._has_outcomes(node.branches, node.name, table.outcomes, place):
                outcomes = table.outcomes
        elif len(odds) == len(node.branches):
            row = self._row(node.name, (), odds, place)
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
            payoff, later = self._term(link.payoff, place), arc.payoff.expression
            if later.steps != ZERO.steps and payoff.expression is not UNREADABLE:
                is_later = later is UNREADABLE or payoff.expression.steps == ZERO.steps
                payoff = Term(later if is_later else payoff.expression.plus(later), payoff.place)
            arc = self.arcs[link] = Arc(label, payoff, arc.site, outcome)
        return arc

    def _check_numbers(self, form: Form) -> None:
        batch = Batch(form)
        for index, row in enumerate(form.rows):
            if all(self._is_sound(term) for term in row.terms if term):
                self._attempt(row.place, batch.odds, index)
        payoffs = [arc.payoff for site in form.sites for arc in site.arcs]
        for term in filter(self._is_sound, (*payoffs, form.start.payoff, form.wealth)):
            self._attempt(term.place, batch.value, term, LARGEST_PAYOFF)
        self._attempt(form.utility_place, batch.check_utility)

    def _check_order(self, form: Form) -> None:
        """A decision that an event is given must be made once, and before it, on every path."""
        if all(table.rows for table in self.tables.values()):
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


def _either(written: Number | None, otherwise: str) -> Number:
    return otherwise if written is None else written


def _within(place: Place, labels: tuple[str, ...]) -> Place:
    return place.at(labels[-1], f"given {listed(labels)}") if labels else place


def _table_shape(given: tuple[str, ...]) -> str:
    if not given:
        return "p needs a probability for each outcome. If it nests, say what it is given."
    return f"p needs one level for {listed(given)}, and then a probability for each outcome."
