"""Dirichlet variables, and probabilities that come from counts or from data."""

import jsonschema
import numpy as np
import pandas as pd
import pytest
from ruamel.yaml import YAML
from scipy import stats

import branchwise as bw
from branchwise import decide
from branchwise.decide import Branch, Chance, Decision, Dirichlet, Event, Problem

BET = """
tree:
  decision: Bet?
  branches:
    Pass: 0
    Bet: {chance: Site, branches: {dry: -70, wet: 50, very wet: 200}}
"""
COUNTS = "{dry: 10, wet: 6, very wet: 4}"
SPELLINGS = {
    "counts": f"events: {{Site: {{counts: {COUNTS}}}}}{BET}",
    "variable": f"variables: {{s: {{dirichlet: {COUNTS}}}}}\nevents: {{Site: {{p: s}}}}{BET}",
    "branches": BET.replace("-70", "{count: 10, payoff: -70}")
    .replace("50", "{count: 6, payoff: 50}")
    .replace("200", "{count: 4, payoff: 200}"),
}
LOANS = """
events:
  Loan: {data: loans.csv, column: class}
  Housing: {data: loans.csv, given: Loan}
subtrees:
  lend:
    decision: Lend?
    branches:
      Refuse: 0
      Lend: {chance: Loan, branches: {good: 1, bad: -5}}
tree: {chance: Housing, branches: {own: {use: lend}, rent: {use: lend}}}
"""
ROWS = ["own,good"] * 60 + ["own,bad"] * 5 + ["rent,good"] * 20 + ["rent,bad"] * 15


def loans(folder, rows=ROWS, text=LOANS, header="housing,class"):
    (folder / "loans.csv").write_text("\n".join([header, *rows]))
    (folder / "p.yaml").write_text(text)
    return decide.load(folder / "p.yaml")


@pytest.mark.parametrize("text", SPELLINGS.values(), ids=SPELLINGS)
def test_counts_solve_at_their_shares_and_simulate_as_a_dirichlet(text):
    jsonschema.validate(YAML(typ="safe").load(text), decide.json_schema())
    problem = decide.loads(decide.dumps(decide.loads(text)))
    assert decide.solve(problem).value == pytest.approx(20)
    run = decide.simulate(problem, 40_000)
    dry, *others = run.draws.values()
    assert dry + sum(others) == pytest.approx(1)
    assert stats.kstest(dry, stats.beta(10, 10).cdf).pvalue > 0.01
    payoffs = np.array([-70, 50, 200])
    assert run.values.var() == pytest.approx(
        payoffs @ stats.dirichlet([10, 6, 4]).cov() @ payoffs, 0.03
    )
    assert run.evppi(list(run.subjects)) == run.evpi > 0
    assert decide.switch_points(problem, ("Site", "dry")) == pytest.approx([11 / 18])


def test_sweeping_a_part_rescales_the_others():
    coin = Chance("C", {k: Branch(v, p=f"s.{k}") for k, v in {"a": -70, "b": 50, "c": 200}.items()})
    variables = {"n": 20, "s": Dirichlet({"a": "n / 2", "b": 6, "c": 4})}
    problem = Problem(Decision("D", {"Pass": 0, "Bet": coin}), variables)
    assert decide.switch_points(problem, "s.a") == pytest.approx([11 / 18])
    assert decide.tornado(problem, {"n": (0, 20)})[0].value_at_low == pytest.approx(110)


def test_chance_nodes_of_one_name_are_drawn_apart():
    def coin():
        return Chance("Coin", {"heads": Branch(1, count=3), "tails": Branch(0, count=3)})

    run = decide.simulate(Problem(Decision("Which?", {"A": coin(), "B": coin()})))
    assert abs(np.corrcoef(*run.options.values())[0, 1]) < 0.05


def test_an_event_is_counted_in_a_file_beside_the_problem(tmp_path):
    problem = loans(tmp_path)
    assert problem.events["Housing"].counts["bad"] == {"own": 5, "rent": 15}
    assert decide.solve(problem).value == pytest.approx((60 - 5 * 5) / 100)
    few, many = (decide.simulate(p).values.std() for p in (problem, loans(tmp_path, ROWS * 100)))
    assert few / many == pytest.approx(10, 0.05)
    assert "counts: {good: 80, bad: 20}" in decide.dumps(problem)


def test_a_table_of_frequencies_in_other_spellings_gives_the_same(tmp_path):
    rows = ["Own;GOOD;60", "Own;BAD;5", "Rent;GOOD;20", "Rent;BAD;15"]
    text = LOANS.replace("loans.csv", "loans.csv, weight: n, read: {delimiter: ;}")
    assert loans(tmp_path, rows, text, "Housing;Class;n").events == loans(tmp_path).events


def test_gaps_and_cases_never_seen_are_told():
    frame = pd.DataFrame({"a": [*"xxyyz", None], "b": [1, 2, 1, 1, None, 2]})
    with pytest.warns(bw.BranchwiseWarning) as told:
        event = Event.from_data(frame, "b", {"A": "a"})
    assert event.counts == {
        "x": {"1": 1, "2": 1},
        "y": {"1": 2, "2": 0},
        "z": {"1": 0.75, "2": 0.25},
    }
    for notice, words in zip(
        told, ["2 rows with a gap", "such as 'z'", "1 count of 0"], strict=True
    ):
        assert words in str(notice.message)
    smoothed = Event.from_data(frame[:4], "b", prior=0.5, outcomes=[1, 2, 3])
    assert smoothed.counts == {"1": 3.5, "2": 1.5, "3": 0.5}


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("column: class", "column: clas", "line 3, event 'Loan'.*Did you mean 'class'"),
        ("loans.csv, column", "none.csv, column", "Cannot read"),
        ("bad: -5", "poor: -5", "has 'bad', which the problem does not"),
        ("column: class", "column: class, prior: -1", "from 0 up"),
        ("column: class", "column: class, weight: housing", "must be numbers"),
        ("data: loans.csv, column: class", "counts: {good: 0, bad: 0}", "at least one is above 0"),
        ("data: loans.csv, column: class", "counts: {good: 5, bad: -1}", "0 or more"),
        ("data: loans.csv, column", "p: {good: 1, bad: 0}, column", "column goes with data"),
    ],
)
def test_a_fault_is_named(tmp_path, old, new, message):
    with pytest.raises(decide.ProblemError, match=message):
        loans(tmp_path, text=LOANS.replace(old, new))


def test_a_problem_given_as_text_reads_no_files(tmp_path, monkeypatch):
    loans(tmp_path)
    monkeypatch.chdir(tmp_path)
    with pytest.raises(decide.ProblemError, match="reads no files"):
        decide.loads(LOANS)
    assert decide.loads(LOANS, folder=tmp_path).events["Loan"].counts["bad"] == 20
