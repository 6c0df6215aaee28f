import io
import json
from pathlib import Path

import pytest

import branchwise as bw


@pytest.fixture
def typing(monkeypatch):
    return lambda *lines: monkeypatch.setattr("sys.stdin", io.StringIO("\n".join(lines) + "\n"))


def test_a_table_becomes_a_model_that_predicts(cli):
    run = cli("table", "example:shipping", "--out", "m.json", "--strict")
    assert (run.status, "Fewest leaves (proved): 9 leaves" in run.out) == (0, True)
    Path("rows.csv").write_text("Region,order value,member,express\nuk,20,no,no\nMars,20,no,no\n")
    run = cli("predict", "m.json", "rows.csv", "--json")
    assert [row["prediction"] for row in json.loads(run.out)] == ["4", "no answer"]
    assert "'Mars'" in run.err
    assert "train" not in run.err
    run = cli("diff", "m.json", "example:shipping", "--strict")
    assert run[:2] == (0, "They decide alike, in the cases that the table allows.\n")
    assert cli("diff", "m.json", "m.json").out == "They decide alike.\n"
    assert "no value is missing" in cli("diff", "m.json", "m.json", "--known-only").out


def test_a_faulty_table(cli):
    result = json.loads(cli("table", "example:loans", "--json").out)
    kinds = [finding["kind"] for finding in result["findings"]]
    assert (kinds, "tree" in result) == (["conflict", "gap", "breach", "redundant", "idle"], False)
    assert cli("table", "example:loans", "--strict").status == 1
    run = cli("table", "example:loans", "--out", "m.json")
    assert (run.status, "--hit first" in run.err, Path("m.json").exists()) == (2, True, False)
    run = cli("table", "example:loans", "--hit", "first", "--declare", "score=whole", "--json")
    assert {finding["kind"] for finding in json.loads(run.out)["findings"]} == set(kinds[2:])


def test_costs_odds_complexity_and_diagrams(cli):
    run = cli("table", "expr:a & b", "--cost", "a=3", "--odds", "b:1=0.1", "--json")
    result = json.loads(run.out)
    assert result["tree"]["expected_cost"] == pytest.approx(1.3)
    assert result["tree"]["rules"][0] == "IF b = 0 THEN value = 0"
    assert result["complexity"] == {"depth": 2, "n_leaves": 3, "mean_questions": 1.5}
    run = cli("table", "ssvc:cisa", "--order", "declared", "--out", "d.svg", "--json")
    assert json.loads(run.out)["diagram"]["n_nodes"] == 15
    assert "15 nodes" in Path("d.svg").read_text(encoding="utf-8")


def test_diff_lists_rules(cli):
    run = cli("diff", "expr:a & b", "expr:a", "--strict", "--out", "d.csv")
    assert (run.status, "IF a = 1 AND b = 0 THEN 0 → 1" in run.out) == (1, True)
    assert bw.read("d.csv")["when"].to_list() == ["a = 1 AND b = 0"]


def test_identify(cli):
    result = json.loads(cli("identify", "example:faults", "--cost", "spark=40", "--json").out)
    assert result["expected_cost"] == pytest.approx(1 + 0.55 + 0.45 * 2 + 0.3 * 30 + 0.2 * 40)
    assert len(result["rules"]) == 6


def test_ssvc_takes_options_a_selection_list_and_a_table(cli):
    assert "coordinator-triage" in cli("ssvc").out
    run = cli(
        "ssvc", "cisa", "SSVCv2/E:A/", "--set", "automatable=yes", "--id", "VU#1", "--out", "s.json"
    )
    assert "undecided: attend or act" in run.out
    result = json.loads(cli("ssvc", "cisa", "s.json", "--set", "MWI=high", "--json").out)
    assert (result["outcome"], result["target_ids"]) == ("act", ["VU#1"])
    assert cli("ssvc", "deployer", "--export", "own.csv").status == 0
    run = cli("ssvc", "own.csv", "example:findings", "--out", "decided.xlsx")
    assert "6 rows to decided.xlsx; 2 undecided" in run.err


def test_ssvc_asks_only_what_matters_and_goes_round_what_is_not_known(cli, typing):
    typing("nonsense", "low")
    run = cli("ssvc", "cisa", "--set", "E=none", "--ask")
    assert (run.out.split("\n")[0], run.err.count("> ")) == ("CISA Coordinator: track", 2)
    typing("", "")
    run = cli("ssvc", "cisa", "--set", "E=none", "--ask")
    assert (run.status, "undecided" in run.out, run.err.count("> ")) == (0, True, 2)


def test_ask(cli, typing):
    typing("Mars", "3", "NO", "lots", "120")
    result = json.loads(cli("ask", "example:shipping", "--json").out)
    assert result["answers"] == {"region": "Europe", "express": "no", "order value": 120}
    assert result["prediction"] == "0"
    typing("1")
    run = cli("ask", "example:shipping")
    assert (run.status, "answers ended before the questions" in run.err) == (2, True)
    assert cli("ask", "example:shipping", "--set", "region=overseas").out.startswith("charge: 25.")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["table", "nothing.csv"], "Cannot read nothing.csv"),
        (["table", "example:shipping", "--out", "t.doc"], "Cannot tell a format"),
        (["table", "example:shipping", "--cost", "member=high"], "plain number"),
        (["table", "example:shipping", "--diagram", "--out", "d.json"], "as a picture"),
        (["table", "example:oil"], "example:oil"),
        (["ssvc", "deploy"], "Did you mean 'deployer'"),
        (["ssvc", "cisa", "example:weather"], "no column is named 'vector'"),
        (["ssvc", "example:shipping"], "has ranges of numbers"),
        (["diff", "example:loans", "example:loans"], "has a conflict"),
    ],
)
def test_bad_input_gets_one_message(cli, arguments, message):
    run = cli(*arguments)
    assert (run.status, message in run.err) == (2, True)


def test_two_values_for_one_point_are_a_contradiction(cli):
    run = cli("ssvc", "cisa", "--set", "E=A", "--set", "E=N")
    assert (run.status, "given as active, but also as none" in run.err) == (2, True)


def test_answers_given_in_advance_are_read_as_typed_ones_are(cli):
    Path("t.csv").write_text("member,tier,off\nyes,gold,10\nyes,tin,5\nelse,-,0\n")
    run = cli("ask", "t.csv", "--set", "member=Y", "--set", "tier=gold", "--json")
    assert (json.loads(run.out)["prediction"], "not listed" in run.err) == ("10", False)
    run = cli("ask", "t.csv", "--set", "member=yes", "--set", "tier=glod")
    assert "'glod' is not listed. Did you mean 'gold'?" in run.err
