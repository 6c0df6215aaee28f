"""What is printed of a model tree is enough to work out its answers."""

import re

import numpy as np
import polars as pl
import pytest

import branchwise as bw


@pytest.mark.parametrize("offset", [0, 1e4, 1.7e9])
def test_an_equation_has_the_digits_that_its_terms_need(offset):
    random = np.random.default_rng(0)
    X = pl.DataFrame({"clock": offset + random.random(200) * 3600})
    model = bw.M5Regressor().fit(X, (X["clock"].to_numpy() - offset) / 36 + random.normal(size=200))
    numbers = re.search(r"= (\S+) \+ (\S+) × clock", bw.rules(model)).groups()
    intercept, slope = (float(number.replace(",", "")) for number in numbers)
    assert (intercept + slope * X["clock"]).to_numpy() == pytest.approx(model.predict(X), abs=0.01)


@pytest.mark.filterwarnings("error")
def test_importance_counts_the_terms_of_a_single_equation():
    random = np.random.default_rng(0)
    X = random.normal(size=(2000, 3))
    model = bw.M5Regressor().fit(X, 2 * X[:, 0] + X[:, 1])
    assert model.get_n_leaves() == 1
    assert model.feature_importances_ == pytest.approx([0.8, 0.2, 0], abs=0.03)


@pytest.mark.parametrize("n_levels", [200, 2000])
def test_many_levels_make_neither_the_model_nor_its_text_large(n_levels):
    codes = np.arange(6 * n_levels) % n_levels
    X = pl.DataFrame({"shop": [f"shop {code}" for code in codes]})
    effects = 10.0 * (codes % 3)
    y = effects + np.random.default_rng(0).normal(size=len(codes))
    model = bw.M5Regressor().fit(X, y)
    assert model.score(X, effects) > 0.99
    assert len(model.model_.tree.splits.points) < 60 * n_levels
    for printed in (bw.text(model), bw.rules(model)):
        used = set(re.findall(r"in set (\d+)", printed))
        assert bool(used) == (n_levels == 200)
        assert sorted(used) == sorted(re.findall(r"^Set (\d+): shop", printed, re.MULTILINE))
