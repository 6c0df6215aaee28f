"""Random tables, and the slow, obvious way to work on them: by listing every case."""

import math
import random
from functools import cache
from itertools import product
from typing import NamedTuple

import polars as pl

import branchwise as bw

NUMBERS = (0.5, 1, 1.5, 2, 2.5, 3, 3.5)  # One on each cut, and one in each stretch between.
RANGES = {
    "<2": lambda x: x < 2,
    "<=1": lambda x: x <= 1,
    ">=2": lambda x: x >= 2,
    ">3": lambda x: x > 3,
    "1..3": lambda x: 1 <= x <= 3,
    "(1..2]": lambda x: 1 < x <= 2,
    "[2, 3)": lambda x: 2 <= x < 3,
    "<1, >=3": lambda x: x < 1 or x >= 3,
    "not(2..3)": lambda x: not 2 <= x <= 3,
    "=2": lambda x: x == 2,
}
OUTCOMES = ("low", "mid", "high")


class Listed(NamedTuple):
    domains: dict  # By input, all its values.
    rules: list  # Each is its cells' texts, their sets of values, and its outcome.
    hit: str

    def table(self):
        columns, declared = {}, {"out": "low < mid < high"}
        for place, (name, values) in enumerate(self.domains.items()):
            columns[name] = [texts[place] for texts, _, _ in self.rules]
            declared[name] = ">=0, rising" if values is NUMBERS else " < ".join(values)
        columns["out"] = [outcome for *_, outcome in self.rules]
        return bw.logic.load_table(columns, hit=self.hit, declare=declared)

    def cases(self):
        return list(product(*self.domains.values()))

    def frame(self):
        return pl.DataFrame(self.cases(), list(self.domains), orient="row", strict=False)

    def outcomes(self, case):
        """Return the outcomes of the rules that decide a case: none, one, or several at odds."""
        held = [o for _, sets, o in self.rules if all(map(set.__contains__, sets, case))]
        if self.hit == "first":
            return set(held[:1])
        return {"impossible"} if "impossible" in held else set(held)

    def decide(self, case):
        (outcome,) = self.outcomes(case) or {"no answer"}
        return outcome

    def case_of(self, row):
        """Return the listed case that stands for a row."""
        return tuple(
            row[name] if values is not NUMBERS or row[name] in (1, 2, 3) else _between(row[name])
            for name, values in self.domains.items()
        )


def _between(number):
    return min(max(math.floor(number) + 0.5, 0.5), 3.5)


def random_table(seed, hit="first", has_numbers=True, outcomes=OUTCOMES):
    rng, shape = random.Random(seed), random.Random(seed % 7)
    domains = {f"c{n}": ("p", "q", "r")[: shape.choice([2, 3])] for n in range(3)}
    domains |= {"x": NUMBERS} if has_numbers else {"c3": ("p", "q")}
    rules = []
    while len(rules) < 2 + seed % 9:
        texts, sets = [], []
        for values in domains.values():
            if rng.random() < 0.4:
                text, taken = "-", values
            elif values is NUMBERS:
                text = rng.choice(list(RANGES))
                taken = filter(RANGES[text], values)
            else:
                taken = rng.sample(values, rng.randint(1, len(values) - 1))
                text = ", ".join(taken)
            texts.append(text)
            sets.append(set(taken))
        if set(texts) != {"-"}:
            rules.append((texts, sets, rng.choice(outcomes)))
    return Listed(domains, rules, hit)


def least(listed, minimize, costs):
    """Return the least leaves, depth or expected cost of any tree with a branch for each label."""
    cases = [case for case in listed.cases() if listed.decide(case) != "impossible"]

    @cache
    def best(left):
        if len(set(map(listed.decide, left))) == 1:
            return int(minimize == "leaves")
        figures = []
        for place, cost in enumerate(costs):
            values = {case[place] for case in left}
            parts = [tuple(case for case in left if case[place] == value) for value in values]
            if len(parts) > 1:
                below = list(map(best, parts))
                own = {"leaves": sum(below), "depth": 1 + max(below)}
                figures.append(own.get(minimize, cost * len(left) / len(cases) + sum(below)))
        return min(figures)

    return best(tuple(cases))


def n_diagram_nodes(listed, order):
    """Count, level by level, the different subfunctions that depend on that level's input."""
    names, n_nodes = list(listed.domains), 0
    cases = product(*(listed.domains[name] for name in order))
    left = {tuple(listed.decide([case[order.index(n)] for n in names]) for case in cases)}
    for name in order:
        size = len(next(iter(left))) // len(listed.domains[name])
        parts = [{f[at : at + size] for at in range(0, len(f), size)} for f in left]
        n_nodes += sum(len(own) > 1 for own in parts)
        left = set().union(*parts)
    return n_nodes
