"""Features, gallery similarities and score aggregation."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from apetrap.identity.classic.gabor import WAVELENGTHS_PX, compute_gabor_magnitudes
from apetrap.identity.classic.surf import compute_surf_descriptors
from apetrap.identity.gallery import CohortGallery
from apetrap.identity.recogniser import aggregate_scores
from apetrap.identity.scores import FrameScores, normalise_rows


@pytest.mark.parametrize(("scale", "orientation"), [(0, 0), (2, 4), (3, 2)])
def test_gabor_response_to_grating_peaks_at_matching_filter(scale, orientation):
    x, y = np.meshgrid(np.arange(64), np.arange(64))
    angle = orientation * np.pi / 8
    grating = np.cos(2 * np.pi * (x * np.cos(angle) + y * np.sin(angle)) / WAVELENGTHS_PX[scale])
    energy = compute_gabor_magnitudes(grating).mean((2, 3))
    assert np.unravel_index(energy.argmax(), energy.shape) == (scale, orientation)


def test_surf_descriptor_of_ramp_encodes_direction_but_not_contrast():
    ramp, point = np.tile(np.arange(64, dtype=np.uint8)[::-1], (64, 1)), np.array([[32, 32]])
    descriptor = compute_surf_descriptors(ramp, point, 2)
    dx, dy, abs_dx, abs_dy = descriptor.reshape(16, 4).T
    assert (dx < 0).all()
    assert abs_dx == pytest.approx(-dx)
    assert not dy.any()
    assert not abs_dy.any()
    assert compute_surf_descriptors(3 * ramp + 9, point, 2) == pytest.approx(descriptor)


@given(st.integers(0, 2**32 - 1).map(np.random.default_rng))
def test_gallery_similarities_match_reference_loop(rng):
    labels = rng.permutation(np.repeat(np.arange(4), rng.integers(1, 7, 4)))
    embeddings = normalise_rows(rng.standard_normal((len(labels), 8)))
    query = normalise_rows(rng.standard_normal(8))
    expected = [
        (np.sort(rows @ query)[-3:].mean() + normalise_rows(rows.sum(0)) @ query) / 2
        for rows in (embeddings[labels == label] for label in range(4))
    ]
    (actual,) = CohortGallery(embeddings, labels, embeddings).compute_similarities(query[None])
    assert actual == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(("indices", "expected"), [([0, 0, 0, 0], 0.3), ([0, 1, 2, 3], 0.6)])
def test_aggregate_scores_discounts_duplicate_frames(indices, expected):
    scores = np.full((4, 1), 0.3)
    frame_scores = FrameScores(scores, scores, np.eye(4)[indices])
    assert aggregate_scores(frame_scores, None) == pytest.approx(expected)
