import json
from pathlib import Path

import pytest

import branchwise as bw

PAYOFFS = ("--payoffs", "payoffs.csv")
LOAN = """
events: {Loan: {p: {good: 0.6, bad: 0.4}}}
tree:
  decision: Lend?
  branches: {No: 0, Yes: {chance: Loan, branches: {good: 1, bad: -2}}}
"""


@pytest.fixture
def credit(cli):
    Path("payoffs.csv").write_text("action,good,bad\nlend,0,-5\nrefuse,-1,0\n")
    Path("loan.yaml").write_text(LOAN)
    fit = ("fit", "example:credit", "--target", "outcome", "--max-leaf-nodes", 8, "--out", "m.json")
    assert cli(*fit).status == 0
    return "m.json", "example:credit"


def test_from_a_model_to_a_policy_and_a_problem(cli, credit):
    outputs = ("--out", "p.json", "--problem", "p.yaml", "--column-cost", "months=0.01")
    run = cli("policy", *credit, *PAYOFFS, *outputs, "--json")
    loans = bw.read("example:credit")
    own = bw.policy(
        bw.load("m.json"), loans, loans["outcome"], "payoffs.csv", column_costs={"months": 0.01}
    )
    assert json.loads(run.out)["held_out"] == json.loads(json.dumps(own.valuation.as_dict()))
    assert cli("show", "p.json").out.strip() == bw.text(own)
    assert cli("simulate", "p.yaml").status == 0
    assert "10-fold cross-validation" in cli("policy", *credit, *PAYOFFS).out
    assert "per row" not in cli("policy", "m.json", *PAYOFFS).out


def test_a_model_as_a_test(cli, credit):
    for more in ((), PAYOFFS):
        run = cli("policy", *credit, *more, "--test-in", "loan.yaml", "--problem=t.yaml", "--json")
        result = json.loads(run.out)
        assert result["evsi"] == bw.decide.evsi(bw.decide.load("t.yaml"), "Prediction")
        assert 0 < result["evsi"] < result["evpi"] == pytest.approx(0.6)


def test_a_problem_as_a_model(cli):
    assert "→ Walk away" in cli("policy", "example:oil", "--out", "oil.json").out
    assert bw.load("oil.json").predict({"Reading": ["open"]}).tolist() == ["Drill"]
    assert "No survey, then Drill" in cli("policy", "example:oil", "--set", "survey=20").out
    assert "Caffeine" in cli("policy", "example:migraine", "--wtp", 20_000).out
    third = ("policy", "example:pigs", "--decision", "Treat 3")
    assert "Test 2" in cli(*third, "--recall", "full").out
    assert "Test 2" not in cli(*third).out


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("m.json", "example:credit"), "needs --payoffs"),
        (("m.json", *PAYOFFS, "--out", "payoffs.csv"), "also an input"),
        (("m.json", *PAYOFFS, "--out", "a.json", "--problem", "./a.json"), "different files"),
        (("m.json", *PAYOFFS, "--folds", 3), "--folds does not apply without a table"),
        (("m.json", *PAYOFFS, "--column-cost", "months=dear"), "cost of 'months'"),
        (("m.json", "--payoffs", "loan.yaml"), "no payoff for the class"),
        (("m.json", "example:weather", *PAYOFFS), "which this file lacks"),
        (("example:oil", "--folds", 3), "--folds does not apply to a problem"),
        (("example:clinic",), "no numbers to set or solve"),
        (("example:credit", *PAYOFFS), "Save one with 'fit --out'"),
    ],
)
def test_bad_input_exits_with_its_cause(cli, credit, arguments, cause):
    run = cli("policy", *arguments)
    assert run.status == 2
    assert cause in run.err
