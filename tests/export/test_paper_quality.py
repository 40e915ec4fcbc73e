"""The paper's sharpness measure."""

import cv2
import numpy as np
import pytest

from apetrap_export.demo.render import FACES_DIRECTORY
from apetrap_export.evaluate.identity.paper_quality import compute_spectrum_slope, score_sharpness


@pytest.mark.parametrize("slope", [1, 2, 3])
def test_compute_spectrum_slope_recovers_slope_of_synthetic_noise(slope):
    radii = np.hypot(*np.meshgrid(*[np.fft.fftfreq(128)] * 2)) + 1e-3
    white_spectrum = np.fft.fft2(np.random.default_rng(0).standard_normal((128, 128)))
    noise = np.fft.ifft2(white_spectrum * radii ** (-slope / 2)).real
    assert compute_spectrum_slope(noise) == pytest.approx(slope, abs=0.25)


def test_score_sharpness_decreases_under_blur():
    face = cv2.imread(str(FACES_DIRECTORY / "Sumatra-clip.jpg"))
    grey = cv2.resize(face[..., 1], (96, 96), interpolation=cv2.INTER_AREA)
    assert score_sharpness(cv2.GaussianBlur(grey, (0, 0), 2)) < 0.5 * score_sharpness(grey)
