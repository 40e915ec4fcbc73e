"""Running-average background model with a threshold per pixel."""

import math
from collections.abc import Iterable

import cv2
import numpy as np

from apetrap.arrays import Floats, Image
from apetrap.boxes import Box
from apetrap.imaging import subsample_image
from apetrap.settings import MotionSettings
from apetrap.sources.frame import SUBSAMPLE_STEP_PX

_CHANNEL_MEAN = np.full((1, 3), 1 / 3, np.float32)
_KERNEL_2X2 = np.ones((2, 2), np.uint8)
_KERNEL_3X3 = np.ones((3, 3), np.uint8)
_EXPOSURE_GRID = (32, 24)
_GLOBAL_CHANGE_GRID = (8, 6)
_UPDATE_INTERVAL_S = 0.25
_NOISE_TIME_CONSTANT_S = 4.0
_NOISE_WEIGHT = 2.5
_MAX_NOISE_LEVEL = 20.0
_MIN_TEXTURE_CORRELATION = 0.55
# A ghost is false foreground where the model still holds an animal that has left.
_BRIGHT_GHOST_RATIO = 0.9
_DARK_GHOST_RATIO = 0.12
_GHOST_WINDOW_S = 15.0
_MIN_GHOST_PX = 20


class BackgroundModel:
    def __init__(self, image: Image, time_s: float, settings: MotionSettings) -> None:
        self._settings = settings
        self.shape = image.shape
        self.min_body_mass_px = max(settings.min_size**2 * image[..., 0].size / 2, 6)
        self._mean: Floats = image.astype(np.float32)
        self._reference = image.copy()  # `_mean` as uint8
        # Mean difference per pixel: high for moving foliage and sensor noise.
        self._noise_level = np.zeros(image.shape[:2], np.float32)
        self._threshold_map: Image = np.full(image.shape[:2], settings.sensitivity, np.uint8)
        self._subsampled_cache: list[Image] = []
        self._difference: Image = np.zeros(image.shape[:2], np.uint8)
        self._previous_grey = cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)
        self._created_s = self._updated_s = self._ghost_check_s = time_s
        self._reset_s = -math.inf

    def is_static(self, subsampled_image: Image) -> bool:
        """Return whether the estimated foreground is below half of `min_body_mass_px`."""
        if not self._subsampled_cache:
            images = self._reference, self._threshold_map
            self._subsampled_cache = [subsample_image(image, SUBSAMPLE_STEP_PX) for image in images]
        reference, threshold_map = self._subsampled_cache
        if subsampled_image.shape != reference.shape:
            return False
        excess = cv2.subtract(_compute_difference(subsampled_image, reference), threshold_map)
        return cv2.countNonZero(excess) * SUBSAMPLE_STEP_PX**2 < self.min_body_mass_px / 2

    def compute_foreground_mask(self, image: Image) -> Image:
        """Return 1 where the difference exceeds the pixel's threshold, and 0 elsewhere."""
        self._subsampled_cache = []  # The model changes only after a call to this method.
        self._compensate_exposure(image)
        self._difference = _compute_difference(image, self._reference)
        mask = np.greater(self._difference, self._threshold_map).view(np.uint8)
        return cv2.dilate(cv2.erode(mask, _KERNEL_2X2, anchor=(1, 1)), _KERNEL_2X2, anchor=(0, 0))

    def update_model(self, image: Image, time_s: float, excluded_boxes: Iterable[Box]) -> None:
        """Blend in `image`, which must be the last one passed to `compute_foreground_mask`."""
        step_s = time_s - self._updated_s
        if step_s < _UPDATE_INTERVAL_S:
            return
        self._updated_s = time_s
        update_mask = np.ones(image.shape[:2], np.uint8)
        for box in excluded_boxes:
            update_mask[box.get_slices(image.shape)] = 0
        weight = 1 - math.exp(-step_s / self._settings.background_memory_s)
        cv2.accumulateWeighted(image, self._mean, weight, update_mask)
        self._reference = cv2.convertScaleAbs(self._mean)
        self._update_noise_level(1 - math.exp(-step_s / _NOISE_TIME_CONSTANT_S), update_mask)

    def reset_model(self, image: Image, time_s: float) -> None:
        if time_s - self._reset_s < 3:  # Repeated resets indicate strong wind or rain.
            self._update_noise_level(0.3, None)
        self._reset_s = self._updated_s = time_s
        self._mean, self._reference = image.astype(np.float32), image.copy()

    def reset_region(self, image: Image, box: Box) -> None:
        region = box.get_slices(image.shape)
        self._mean[region] = self._reference[region] = image[region]

    def is_false_foreground(self, image: Image, foreground: Image, box: Box) -> bool:
        """Return whether the foreground in `box` is a ghost or a lighting change."""
        region = box.get_slices(image.shape)
        image, reference, mask = image[region], self._reference[region], foreground[region]
        is_ghost = _is_ghost(image, reference, mask, mask, _DARK_GHOST_RATIO)
        return is_ghost or _is_lighting_change(image[..., 1], reference[..., 1], mask)

    def suppress_ghosts(self, image: Image, foreground: Image, time_s: float) -> None:
        """Clear static ghosts from the model and `foreground`, even if they touch their animal."""
        model_age_s = time_s - max(self._created_s, self._reset_s)
        if model_age_s > _GHOST_WINDOW_S or time_s - self._ghost_check_s < _UPDATE_INTERVAL_S:
            return
        grey = cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)
        motion_mask = np.greater(cv2.absdiff(grey, self._previous_grey), 12).view(np.uint8)
        self._previous_grey, self._ghost_check_s = grey, time_s
        static_mask = cv2.subtract(foreground, cv2.dilate(motion_mask, _KERNEL_3X3))
        if cv2.countNonZero(static_mask) < _MIN_GHOST_PX:
            return
        _, labels, stats, _ = cv2.connectedComponentsWithStats(static_mask)
        for label in np.flatnonzero(stats[1:, 4] >= _MIN_GHOST_PX) + 1:
            region = Box(*stats[label, :4].tolist()).add_margin(3).get_slices(image.shape)
            mask, reference = (labels[region] == label).view(np.uint8), self._reference[region]
            if _is_ghost(image[region], reference, mask, foreground[region], dark_ratio=0):
                ghost = cv2.dilate(mask, _KERNEL_3X3).view(bool)
                self._mean[region][ghost] = reference[ghost] = image[region][ghost]
                foreground[region][ghost] = 0

    def _compensate_exposure(self, image: Image) -> None:
        current, reference = (
            cv2.resize(source, _EXPOSURE_GRID, interpolation=cv2.INTER_NEAREST).reshape(-1, 3)
            + np.float32(8)
            for source in (image, self._reference)
        )
        # All three quartiles must agree, so that a large dark animal is not read as a gain change.
        step = len(current) // 4
        low, gains, high = np.sort(current / reference, axis=0)[step::step][:3]
        if np.abs(gains - 1).max() > 0.02 and ((low > 1) | (high < 1)).any():
            self._mean = cv2.transform(self._mean, np.column_stack([np.diag(gains), 8 * gains - 8]))
            self._reference = cv2.convertScaleAbs(self._mean)

    def _update_noise_level(self, weight: float, mask: Image | None) -> None:
        # Clipped, so that a passing body does not raise the thresholds along its path.
        difference = cv2.min(self._difference, self._threshold_map)
        cv2.accumulateWeighted(difference, self._noise_level, weight, mask)
        np.minimum(self._noise_level, _MAX_NOISE_LEVEL, out=self._noise_level)
        self._threshold_map = cv2.convertScaleAbs(
            self._noise_level, alpha=_NOISE_WEIGHT, beta=self._settings.sensitivity
        )


def is_global_change(foreground: Image) -> bool:
    """Detect a change of the whole frame: infrared switch, camera movement or a covered lens."""
    if cv2.countNonZero(foreground) < 0.08 * foreground.size:
        return False
    grid = cv2.resize(foreground * np.uint8(100), _GLOBAL_CHANGE_GRID, interpolation=cv2.INTER_AREA)
    return bool(np.mean(grid > 4) > 0.85)


def _compute_difference(image: Image, reference: Image) -> Image:
    return cv2.transform(cv2.absdiff(image, reference), _CHANNEL_MEAN)


def _is_ghost(
    image: Image, reference: Image, mask: Image, foreground: Image, dark_ratio: float
) -> bool:
    """Return whether `mask` contrasts with its surroundings in `reference` but not in `image`."""
    # Edge density is no alternative to contrast: foliage has more edges than fur.
    ring = cv2.subtract(cv2.dilate(mask, _KERNEL_3X3, iterations=3), foreground)
    if not cv2.countNonZero(ring):
        return False
    contrast, reference_contrast = (
        math.dist(cv2.mean(source, mask), cv2.mean(source, ring)) for source in (image, reference)
    )
    # The leading edge of an ape also has low contrast, but is darker than `reference`.
    is_brighter = sum(cv2.mean(image, mask)) > sum(cv2.mean(reference, mask))
    return contrast < (_BRIGHT_GHOST_RATIO if is_brighter else dark_ratio) * reference_contrast


def _is_lighting_change(image: Image, reference: Image, mask: Image) -> bool:
    """Correlate the Laplacians: a lighting change preserves texture, and a body occludes it."""
    interior = cv2.erode(mask, _KERNEL_3X3).view(bool)
    if np.count_nonzero(interior) < 12:
        return False
    new, old = (cv2.Laplacian(grey, cv2.CV_32F)[interior] for grey in (image, reference))
    return bool(new @ old > _MIN_TEXTURE_CORRELATION * math.sqrt((new @ new) * (old @ old)))
