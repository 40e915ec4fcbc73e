"""Gabor magnitudes of a face: the paper's global features."""

from functools import cache

import cv2
import numpy as np

from apetrap.arrays import Floats
from apetrap.faces.alignment import align_crop_affine
from apetrap.faces.face import Crop

SIDE_PX = 64
WAVELENGTHS_PX = tuple(4 * 2 ** (scale / 2) for scale in range(5))
ORIENTATION_COUNT = 8
_GRID_SIZE = 8


@cache
def _build_filter_bank() -> Floats:
    """Return the filters in the frequency domain: Gaussians with no DC component."""
    frequency_x, frequency_y = np.meshgrid(*[np.fft.fftfreq(SIDE_PX)] * 2)
    filters = []
    for wavelength_px in WAVELENGTHS_PX:
        sigma = 1 / (np.pi * wavelength_px)
        for angle in np.arange(ORIENTATION_COUNT) * np.pi / ORIENTATION_COUNT:
            dx = frequency_x - np.cos(angle) / wavelength_px
            dy = frequency_y - np.sin(angle) / wavelength_px
            filters.append(np.exp(-(dx**2 + dy**2) / (2 * sigma**2)))
    bank = np.array(filters, np.float32)
    bank[:, 0, 0] = 0
    return bank


def compute_gabor_magnitudes(grey: Floats) -> Floats:
    """Return mean magnitudes of shape (wavelengths, orientations, 8, 8) for a 64 px image."""
    bank = _build_filter_bank()
    spectrum = cv2.dft(grey.astype(np.float32), flags=cv2.DFT_COMPLEX_OUTPUT)
    responses = np.array([cv2.idft(spectrum * gains[..., None]) for gains in bank])
    magnitudes = np.abs(responses.view(np.complex64)).reshape(-1, SIDE_PX)
    grid = cv2.resize(
        magnitudes, (_GRID_SIZE, len(bank) * _GRID_SIZE), interpolation=cv2.INTER_AREA
    )
    return grid.reshape(len(WAVELENGTHS_PX), ORIENTATION_COUNT, _GRID_SIZE, _GRID_SIZE)


def extract_gabor_features(crop: Crop) -> Floats:
    """Return a unit vector of length 2,560."""
    magnitudes = np.sqrt(compute_gabor_magnitudes(align_crop_affine(crop, SIDE_PX)))
    # Standardise per wavelength; otherwise the long wavelengths dominate.
    bands = magnitudes.reshape(len(WAVELENGTHS_PX), -1)
    bands = (bands - bands.mean(1, keepdims=True)) / (bands.std(1, keepdims=True) + 1e-6)
    return np.asarray(bands.ravel() / np.sqrt(bands.size), np.float32)
