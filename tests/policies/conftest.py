import pytest

import branchwise as bw


@pytest.fixture(scope="session")
def credit():
    loans = bw.read("example:credit")
    X, y = loans.drop("outcome"), loans["outcome"]
    return X, y, bw.CARTClassifier(max_leaf_nodes=6).fit(X, y)
