"""Target probability per pixel, from a ratio of rg chrominance histograms."""

import cv2
import numpy as np

from apetrap.arrays import Floats, Image, Integers
from apetrap.boxes import Box

_BIN_COUNT = 24


class ColourModel:
    """By Bayes' rule, p(target | r, g) is the histogram of `box` over that of `context_box`."""

    def __init__(self, image: Image, box: Box, context_box: Box, mask: Image) -> None:
        region = box.get_slices(image.shape)
        target_bins = _compute_bin_indices(image[region])
        context_bins = _compute_bin_indices(image[context_box.get_slices(image.shape)])
        target = np.bincount(target_bins.ravel(), mask[region].ravel(), _BIN_COUNT**2)
        total = np.bincount(context_bins.ravel(), minlength=_BIN_COUNT**2)
        self._ratios = (target / np.maximum(total, 1)).astype(np.float32)
        # Mean probability over the target. It is low in greyscale infrared images.
        self.contrast = float(self._ratios @ target / max(target.sum(), 1))

    def compute_probabilities(self, image: Image) -> Floats:
        return np.asarray(self._ratios[_compute_bin_indices(image)])


def _compute_bin_indices(image: Image) -> Integers:
    """Return each pixel's bin for r = R / (R + G + B) and g = G / (R + G + B)."""
    channels = image.astype(np.float32) + 4  # The offset damps colour noise in dark pixels.
    scale = _BIN_COUNT / cv2.transform(channels, np.ones((1, 3), np.float32))
    red, green = ((channels[..., channel] * scale).astype(np.intp) for channel in (2, 1))
    return np.asarray(red * _BIN_COUNT + green)
