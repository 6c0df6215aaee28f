import numpy as np
import pytest

import branchwise as bw
from branchwise.data.schema import Column, Schema
from branchwise.model.building import Fork, Leaf, Split, build_model

COLUMNS = (Column("age"), Column("colour", "categorical", ("blue", "green", "red")))
ROWS = {"age": [5, 18, 18, 70, None], "colour": ["red", "red", "green", "blue", "red"]}


def nested():
    colour = Fork(Split(1, [0, 1, 2], [0, 0, 1], 0, 0), [Leaf(1, 3, 3), Leaf(2, 1, 1)])
    return Fork(Split(0, [18, 65], [0, 1], 2, 0, True), [Leaf(0, 2, 2), colour, Leaf(0, 2, 2)])


def test_nested_nodes_predict_and_survive_a_file(tmp_path):
    schema = Schema(COLUMNS, Column("fare", "categorical", ("free", "full", "half")))
    bw.save(build_model(nested(), schema, "fares"), tmp_path / "fares.json")
    model = bw.load(tmp_path / "fares.json")
    assert model.predict(ROWS).tolist() == ["free", "half", "full", "free", "free"]
    assert model.tree.n_rows.tolist() == [8, 2, 4, 2, 3, 1]
    assert model.tree.value[0].tolist() == [4 / 8, 3 / 8, 1 / 8]
    assert Split.of(model.tree.splits, 0) == nested().split


def test_a_fork_of_numbers_holds_their_mean_and_variance():
    model = build_model(nested(), Schema(COLUMNS, Column("fare")), "fares")
    assert model.predict(ROWS).tolist() == [0, 2, 1, 0, 0]
    fares = [0, 0, 1, 1, 1, 2, 0, 0]
    assert model.tree.value[0, 0] == pytest.approx(np.mean(fares))
    assert model.tree.impurity[0] == pytest.approx(np.var(fares))


def test_a_deep_chain_does_not_recurse():
    node = Leaf(5000)
    for cut in reversed(range(5000)):
        node = Fork(Split(0, [cut], [0], 1, 1), [Leaf(cut), node])
    model = build_model(node, Schema(COLUMNS, Column("fare")), "chain")
    assert model.predict({"age": [0, 4321]}).tolist() == [0, 4321]
