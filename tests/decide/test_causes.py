import pytest

import branchwise as bw
from branchwise.decide import ProblemTree


def read(text):
    return bw.decide.loads("kind: causes\n" + text, "t.yaml")


def test_the_objective_tree_keeps_every_link():
    tree = bw.decide.load("example:clinic")
    said, objectives = tree.objectives, tree.objective_tree()
    assert (len(tree.statements), len(tree.links)) == (14, 14)
    assert objectives.links == [(said[cause], said[effect]) for cause, effect in tree.links]
    assert "Patients keep their appointments" in bw.plot(tree, objectives=True).svg()
    assert bw.report(tree).html.count("<svg") == 2


def test_lists_and_mappings_read_alike_and_words_stay_as_typed():
    as_lists = read("core: No\ncauses:\n  - 010:\n      - 1.10\n  - on\n")
    assert as_lists.links == [("010", "No"), ("on", "No"), ("1.10", "010")]
    assert read("Core: No\nCauses: {010: 1.10, on: []}") == as_lists


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("causes: [a]", "exactly one core"),
        ("core: [a, b]", "exactly one core"),
        ("core: a\ncore: b", "line 3: 'core' is here twice"),
        (
            "core: a\ncauses:\n  - b:\n    - c:\n      - b",
            "line 6: these form a loop: 'b' → 'c' → 'b'",
        ),
        ("core: a\neffects: [a]", "loop"),
        ("core: a\ncauses: [b]\neffects: [b]", "line 4: 'b' is both a cause and an effect"),
        ("core: a\ncuases: [b]", "Did you mean 'causes'"),
        ("core: a\ncauses:\n  -\n", "empty statement"),
        ("core: roads\nobjectives: {raods: x}", "line 3: .*Did you mean 'roads'"),
        ("core: a\nversion: 2", "only version 1"),
        (f"core: a\ncauses: {list(range(1001))}", "at most 1,000 statements"),
    ],
    ids=lambda value: value[:24],
)
def test_faults(text, message):
    with pytest.raises(bw.BranchwiseError, match=message):
        read(text)


def test_what_cannot_be_done_says_why():
    with pytest.raises(bw.BranchwiseError, match="'c' is not connected"):
        ProblemTree("a", {"a": ["b"], "c": ["d"]})
    with pytest.raises(bw.BranchwiseError, match="restate 'b'"):
        read("core: a\ncauses: [b]\nobjectives: {a: A}").objective_tree()
    with pytest.raises(bw.BranchwiseError, match="need different objectives"):
        read("core: a\ncauses: [b]\nobjectives: {a: A, b: A}").objective_tree()
    with pytest.raises(bw.BranchwiseError, match="problem tree"):
        bw.decide.solve(read("core: a"))
    with pytest.warns(bw.BranchwiseWarning, match="missing solution"):
        read("core: Lack of buses")
