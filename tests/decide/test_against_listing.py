"""Rollback and all that rests on it, against listing every strategy of random problems."""

import math
from dataclasses import replace
from itertools import pairwise, product

import numpy as np
import pytest

from branchwise import decide
from tests.decide import naive

UTILITIES = {
    "linear": lambda x: x,
    "exponential(15)": lambda x: -math.exp(-x / 15),
    "exponential(-30)": lambda x: math.exp(x / 30),
    "log": lambda x: math.log(200 + x),
    "power(0.5)": lambda x: math.sqrt(200 + x),
}


def sign_of(problem):
    return -1 if problem.objective == "minimize" else 1


@pytest.mark.parametrize("utility", UTILITIES)
def test_rollback_finds_and_ranks_the_listed_strategies(utility):
    for seed in range(40):
        problem, u = naive.random_problem(seed), UTILITIES[utility]
        sign, listed = sign_of(problem), naive.profiles(problem)
        worths = sorted((naive.expected(p, u, sign) for p in listed), reverse=True)
        solution = decide.solve(problem, utility=utility, wealth=200)
        assert u(sign * solution.certainty_equivalent) == pytest.approx(worths[0])
        assert solution.n_strategies == len(listed)
        ranked = solution.strategies(7)
        assert [u(sign * s.certainty_equivalent) for s in ranked] == pytest.approx(worths[:7])
        assert ranked[0].risk_profile == pytest.approx(solution.risk_profile)
        for strategy in ranked:
            assert strategy.risk_profile.mean == pytest.approx(strategy.value, abs=1e-9)
            assert {
                round(t, 9): pytest.approx(p) for t, p in strategy.risk_profile.items()
            } in listed


@pytest.mark.parametrize("utility", ["linear", "exponential(15)", "log"])
def test_paying_the_evpi_leaves_one_indifferent(utility):
    for seed, names in product(range(15), ["A", "C", "BD"]):
        problem, u = naive.random_problem(seed), UTILITIES[utility]
        sign, fee = sign_of(problem), decide.evpi(problem, [*names], utility=utility, wealth=200)
        informed = 0
        for outcomes in product("ab", repeat=len(names)):
            listed = naive.profiles(problem, dict(zip(names, outcomes, strict=True)))
            informed += max(naive.expected(p, lambda x: u(x - fee), sign) for p in listed)  # noqa: B023
        baseline = max(naive.expected(p, u, sign) for p in naive.profiles(problem))
        assert informed == pytest.approx(baseline, rel=1e-8, abs=1e-8)


@pytest.mark.parametrize("utility", ["linear", "exponential(15)", "log"])
@pytest.mark.filterwarnings("ignore:The switch points")
def test_between_switch_points_one_policy_is_best(utility):
    n_found = 0
    for seed in range(50):
        problem = replace(naive.random_problem(seed, spread=1), utility=utility, wealth=200)
        points = decide.switch_points(problem, "t", 0, 1)
        n_found += len(points)
        policies = []
        for low, high in pairwise([0, *points, 1]):
            inside = [low + share * (high - low) for share in (1e-3, 0.21, 0.47, 0.77, 1 - 1e-3)]
            found = [decide.solve(problem.with_values({"t": t})).policy for t in inside]
            policies.append({tuple(rule[:4] for rule in policy) for policy in found})
            assert len(policies[-1]) == 1, (seed, points)
        assert all(a != b for a, b in pairwise(policies)), (seed, points)
    assert n_found > 15


def test_a_sweep_is_solving_at_each_point():
    for seed in range(15):
        problem = naive.random_problem(seed)
        grid = decide.two_way(
            problem, ("t", 0, 1), ("s", -1, 2), n_points=3, utility="exponential(9)"
        )
        for (i, t), (j, s) in product(*map(enumerate, grid.points)):
            solution = decide.solve(problem.with_values({"t": t, "s": s}), utility="exponential(9)")
            assert grid.value[i, j] == pytest.approx(solution.certainty_equivalent)
            assert grid.choices(i, j) == solution.choices


@pytest.mark.parametrize("utility", ["linear", "exponential(15)", "log"])
def test_simulation_finds_the_strategy_that_is_best_over_all_draws(utility):
    variables = {
        "t": decide.Variable(0.35, distribution="beta(0.7, 0.7)"),
        "s": decide.Variable(0.8, distribution="normal(0.5, 0.6)"),
    }
    for seed in range(25):
        problem, u = naive.random_problem(seed), UTILITIES[utility]
        sign = sign_of(problem)
        run = decide.simulate(replace(problem, variables=variables), 6, utility=utility, wealth=200)
        worths = np.array(
            [
                [naive.expected(p, u, sign) for p in naive.profiles(problem, t=t, s=s)]
                for t, s in zip(run.draws["t"], run.draws["s"], strict=True)
            ]
        )
        assert u(sign * run.value) == pytest.approx(worths.mean(axis=0).max()), seed
        assert np.mean([u(sign * value) for value in run.values]) == pytest.approx(
            u(sign * run.value)
        )
        if utility == "linear":
            gain = worths.max(axis=1).mean() - worths.mean(axis=0).max()
            assert run.evpi == pytest.approx(gain, abs=1e-8)


@pytest.mark.parametrize("name", ["p.yaml", "p.json"])
def test_a_saved_problem_opens_as_the_same_problem(name, tmp_path):
    for seed in range(15):
        problem = naive.random_problem(seed)
        decide.save(problem, tmp_path / name)
        again = decide.load(tmp_path / name)
        assert decide.solve(again).steps() == decide.solve(problem).steps()
        assert decide.dumps(again) == decide.dumps(problem)
