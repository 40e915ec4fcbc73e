"""Enrolment's estimators, against reference implementations and invariants."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import mahalanobis
from scipy.stats import gumbel_r
from sklearn.svm import SVC

from apetrap.identity.classic.classifier import ClassicClassifier
from apetrap.identity.embedder import Embedder
from apetrap.identity.gallery import ScoreNormalisation
from apetrap.identity.recogniser import Calibration
from apetrap.identity.scores import FrameScores, normalise_rows
from apetrap.identity.weighting import GumbelDistribution
from apetrap_export.enrol.calibration import (
    calibrate_gallery,
    limit_false_accept_rate,
    load_prior,
    select_scoring,
    transform_calibration,
    update_calibration,
)
from apetrap_export.enrol.classic import fit_lpp
from apetrap_export.enrol.cross_validation import (
    UNKNOWN_LABEL,
    Trial,
    cross_validate,
    score_queries,
)
from apetrap_export.enrol.neural import create_fold_scorer
from apetrap_export.enrol.outcomes import measure_outcomes
from apetrap_export.enrol.weighting import compute_leave_one_out_distances, fit_weighting
from apetrap_export.sklearn_onnx import convert_to_onnx

RANDOM_GENERATORS = st.integers(0, 2**32 - 1).map(np.random.default_rng)


@pytest.fixture
def gaussian_trials():
    """Scores with a standard deviation of 0.1 and a class gap of 0.3; 20% are unknown."""
    rng, trials = np.random.default_rng(0), []
    for index in range(600):
        label = UNKNOWN_LABEL if index % 5 == 0 else 0
        scores = rng.normal(0, 0.1, (1, 6)) + 0.3 * (np.arange(6) == label)
        trials.append(Trial(np.array([index]), FrameScores(scores, scores), label))
    return trials


def test_lpp_finds_axis_of_least_within_class_variance():
    labels = np.arange(200) % 4
    noise = np.random.default_rng(0).normal(0, (5, 0.1, 5), (200, 3))
    projection = fit_lpp(noise + np.outer(labels - 1.5, (0, 3, 0)), labels)
    assert abs(normalise_rows(projection[:, 0])[1]) > 0.95


@pytest.mark.parametrize("class_count", [2, 3, 7])
def test_onnx_svm_margins_match_scikit_learn(class_count):
    labels, rng = np.arange(70) % class_count, np.random.default_rng(0)
    features = (rng.standard_normal((70, 9)) + labels[:, None]).astype(np.float32)
    svm = SVC(gamma=0.1, decision_function_shape="ovo").fit(features, labels)
    classifier = ClassicClassifier(None, None, None, labels, convert_to_onnx(svm, features))
    expected = svm.decision_function(features)
    expected = -expected[:, None] if class_count == 2 else expected
    assert classifier.compute_margins(features) == pytest.approx(expected, abs=1e-4)


@given(RANDOM_GENERATORS)
def test_leave_one_out_mahalanobis_distance_matches_scipy(rng):
    samples = rng.standard_normal((40, 3)) @ (np.eye(3) + 0.2 * rng.standard_normal((3, 3)))
    expected = mahalanobis(samples[0], samples[1:].mean(0), np.linalg.inv(np.cov(samples[1:].T)))
    assert compute_leave_one_out_distances(samples)[0] == pytest.approx(expected, rel=1e-3)


def test_gumbel_log_density_matches_scipy():
    values = np.linspace(-5, 5, 41)
    expected = gumbel_r.logpdf(values, 1, 2)
    assert GumbelDistribution(1, 2).compute_log_density(values) == pytest.approx(expected)


def test_frame_weights_approximate_probability_of_correctness():
    rng = np.random.default_rng(0)
    is_correct = rng.random(4000) < 0.7
    confidences = rng.standard_normal((4000, 5)) + 0.8 * is_correct[:, None]
    weights = fit_weighting(confidences, is_correct).compute_weights(confidences)
    assert weights[is_correct].mean() > weights[~is_correct].mean() + 0.25
    assert weights.mean() == pytest.approx(0.7, abs=0.08)
    assert fit_weighting(confidences, np.ones(4000, bool)) is None


def test_update_calibration_moves_prior_to_generating_parameters(gaussian_trials):
    calibration = update_calibration(Calibration(10, 0), gaussian_trials, None, 0)
    # The slope is gap / variance; the offset includes the prior odds of 4 to 1.
    assert (calibration.slope, calibration.offset) == pytest.approx((30, np.log(4) - 4.5), rel=0.2)


@given(RANDOM_GENERATORS)
def test_transformed_calibration_equals_calibration_of_transformed_scores(rng):
    calibration, (gain, shift) = Calibration(*rng.uniform(1, 9, 2)), rng.uniform(0.1, 2, 2)
    scores = rng.normal(0, 0.2, (4, rng.integers(2, 9)))
    expected = calibration.compute_log_probabilities(gain * scores + shift)
    transformed = transform_calibration(calibration, gain, shift)
    assert transformed.compute_log_probabilities(scores) == pytest.approx(expected)
    assert transformed.compute_log_probabilities(scores[0]) == pytest.approx(expected[0])


def test_false_accept_limit_lowers_only_excessive_offset(gaussian_trials):
    assert limit_false_accept_rate(Calibration(30, -9), gaussian_trials, None) == Calibration(
        30, -9
    )
    calibration = limit_false_accept_rate(Calibration(30, 3), gaussian_trials, None)
    unknown_scores = [trial.frame_scores.scores[0] for trial in gaussian_trials if trial.is_unknown]
    is_accepted = [calibration.compute_confidence(scores) > 0.85 for scores in unknown_scores]
    assert np.mean(is_accepted) == pytest.approx(0.05, abs=0.02)


@given(RANDOM_GENERATORS)
def test_cross_validation_separates_gallery_and_query_encounters(rng):
    encounter_ids = np.repeat(np.arange(12), rng.integers(1, 15, 12))
    labels = encounter_ids // rng.integers(1, 5)

    def score_fold(gallery_indices, query_indices):
        assert not set(encounter_ids[gallery_indices]) & set(encounter_ids[query_indices])
        scores = 1.0 * np.equal.outer(labels[query_indices], np.unique(labels[gallery_indices]))
        return FrameScores(scores, scores)

    trials = cross_validate(score_fold, labels, encounter_ids, 1)
    assert any(trial.is_unknown for trial in trials)
    for trial in trials:
        scores = trial.frame_scores.scores
        assert not scores.any() if trial.is_unknown else scores[:, trial.true_label].all()


def create_site(rng, shared_weight):
    """Return 40 individuals' embeddings, 10 each, that share a direction of `shared_weight`."""
    labels = np.arange(400) // 10
    rows = rng.normal(size=(40, 256))[labels] + 1.2 * rng.normal(size=(400, 256))
    return normalise_rows(rows + shared_weight * rng.normal(size=256)), labels


@pytest.mark.parametrize("shared_weight", [0, 1, 2])
def test_site_with_similar_faces_names_few_strangers_and_stores_its_own(shared_weight):
    embeddings, labels = create_site(np.random.default_rng(0), shared_weight)
    normalisation, prior = ScoreNormalisation("whitening", np.eye(256)), load_prior("whitening")
    score_fold = create_fold_scorer(embeddings, np.ones(400), labels, normalisation)
    gallery = np.flatnonzero((labels < 10) & (np.arange(400) % 10 < 5))
    trials = cross_validate(
        lambda enrolled, queries: score_fold(gallery[enrolled], gallery[queries]),
        *(labels[gallery], gallery, 1),
    )
    tracks = list(np.arange(400).reshape(40, 10)[:, 5:])
    queries = list(score_queries(score_fold, gallery, tracks, labels))
    rates = measure_outcomes(
        queries, *calibrate_gallery(trials, labels[gallery], prior, False, False)
    )
    assert rates.strangers_named <= 0.05
    assert rates.stored == 1
    if shared_weight == 0:
        assert rates.named_rightly == 1


def test_whitening_is_used_only_for_individuals_outside_training():
    metadata = Embedder().metadata
    assert select_scoring(metadata, ["Ada", "Bo", "Cy"])[0].kind == "whitening"
    assert select_scoring(metadata, metadata.training_names)[0].kind == "cohort"
