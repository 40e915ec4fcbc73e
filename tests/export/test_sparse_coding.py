"""The sparse-representation classifier, against scikit-learn."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import Lasso

from apetrap.identity.classic.sparse import L1_PENALTY, SparseClassifier
from apetrap.identity.scores import normalise_rows


@given(st.integers(0, 2**32 - 1).map(np.random.default_rng))
def test_sparse_coefficients_match_lasso(rng):
    atoms = normalise_rows(rng.standard_normal((60, 30)))
    features = normalise_rows(atoms[[7]] + atoms[[8]] + 0.02 * rng.standard_normal(30))
    classifier = SparseClassifier(atoms, np.arange(60) // 5, 12)
    lasso = Lasso(L1_PENALTY / 30, fit_intercept=False, tol=1e-9, max_iter=10**5)
    expected = lasso.fit(atoms.T, features[0]).coef_
    assert classifier.compute_coefficients(features, 600)[0] == pytest.approx(expected, abs=5e-3)
    residuals, concentration = classifier.compute_residuals(features)
    assert residuals.argmin() == 1
    assert concentration[0] > 0.5
