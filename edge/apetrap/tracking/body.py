"""State of one tracked body, in pixels of the low-resolution image."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from apetrap.arrays import Floats, Image
from apetrap.boxes import Box
from apetrap.tracking.blobs import Blob
from apetrap.tracking.chrominance import ColourModel
from apetrap.tracking.kalman import KalmanFilter2D
from apetrap.tracking.moments import Observation, SampleGrid, compute_observation

# Relative to the body size, and thus independent of the distance from the camera.
_PROCESS_NOISE_PER_S = 0.9
_MEASUREMENT_NOISE = 0.03
_OCCLUDED_MEASUREMENT_NOISE = 0.1
_SEARCH_MARGIN = 0.12
# Time constants of the moving average of size and mass.
_SMOOTHING_S = 0.25
_OCCLUDED_SMOOTHING_S = 3.0
_OVERLAPPING_SMOOTHING_S = 4.0
_MIN_UNOCCLUDED_FRACTION = 0.65
_MIN_COMPLETE_SIDE_FRACTION = 0.7
_ENTRY_DURATION_S = 0.8


@dataclass(eq=False)
class Identity:
    """The part of a body's state that re-identification can transfer to another body."""

    id: int
    graph: Floats | None = None
    graph_time_s: float = -math.inf
    graph_height_px: float = 0.0
    group: frozenset[int] = frozenset()  # As in `Target`.
    ambiguity_count: int = 0


class Body:
    def __init__(self, body_id: int, blob: Blob, time_s: float) -> None:
        self.identity = Identity(body_id)
        self.box = box = self._first_box = self._rest_box = blob.box.add_margin(1)
        self.mass_px = float(blob.mass_px)
        self.visible_fraction = 1.0
        self.colour_model: ColourModel | None = None
        self.created_s = self.observed_s = self.moved_s = self.isolated_s = self.checked_s = time_s
        self.hit_count, self.isolated_hit_count = 1, 0
        self.is_confirmed = self.has_travelled = self.is_overlapping = self.is_at_edge = False
        self.slant_deg = self._step_s = self._full_mass_px = 0.0
        self._filter = KalmanFilter2D(*box.centre, time_s, 0.2 * box.size, 3 * box.size)

    @property
    def search_region(self) -> Box:
        size_px, std_px = self.box.size, self._filter.position_std_px
        return self.box.add_margin(1 + _SEARCH_MARGIN * size_px + min(std_px, size_px / 3))

    @property
    def is_obscured(self) -> bool:
        """Whether the box is unreliable because the body is occluded, entering or leaving."""
        mass_px = self.visible_fraction * self.mass_px
        if self.observed_s - self.created_s < _ENTRY_DURATION_S * (1 if self.is_at_edge else 0.55):
            return True
        if self.is_at_edge and self.has_travelled and mass_px < 0.75 * self._full_mass_px:
            return True
        is_covered = self.is_overlapping and mass_px < 0.35 * self.box.area
        return is_covered or self.visible_fraction < 0.5

    @property
    def is_moving_fast(self) -> bool:
        """Whether it is travelling at more than its own size per second."""
        speed_px_s = math.hypot(self._filter.velocity_x_px_s, self._filter.velocity_y_px_s)
        has_just_moved = self.has_travelled and self.observed_s - self.moved_s < 1
        return has_just_moved and speed_px_s > self.box.size

    def predict_state(self, time_s: float) -> None:
        self._step_s = time_s - self._filter.time_s
        # At the image edge, the centre of the visible part moves at half the true speed.
        noise_px_s = _PROCESS_NOISE_PER_S * self.box.size * (4 if self.is_at_edge else 1)
        self._filter.predict_state(time_s, noise_px_s)
        self._update_box(self.box.width, self.box.height)

    def measure_moments(
        self, image: Image, foreground: Image, neighbours: Sequence[Box], stride: int
    ) -> Observation | None:
        grid = SampleGrid.from_box(self.search_region, foreground.shape, stride)
        if self.colour_model:
            energy = self.colour_model.compute_probabilities(image[grid]) > 0.5
        else:
            energy = foreground[grid]
        return compute_observation(energy, grid, self.box, neighbours)

    def correct_state(self, observation: Observation | None, min_fill: float) -> None:
        min_mass_px = min_fill * self.box.area * (0.5 if self.is_overlapping else 1)
        if observation is None or observation.mass_px < min_mass_px:
            self.visible_fraction = 0.0
            self._filter.damp_velocity(math.exp(-self._step_s))
            return
        box, self.slant_deg, mass_px = observation
        self.visible_fraction = min(mass_px / self.mass_px, 1.0)
        # Occlusion makes the measured position noisy, and the measured size more so.
        if self.is_overlapping:
            smoothing_s, noise = _OVERLAPPING_SMOOTHING_S, _OCCLUDED_MEASUREMENT_NOISE
        elif self.is_at_edge or not self.is_confirmed:
            smoothing_s, noise = _SMOOTHING_S / 3, _MEASUREMENT_NOISE
        elif self.visible_fraction < _MIN_UNOCCLUDED_FRACTION:
            smoothing_s, noise = _OCCLUDED_SMOOTHING_S, _OCCLUDED_MEASUREMENT_NOISE
        else:
            smoothing_s, noise = _SMOOTHING_S, _MEASUREMENT_NOISE
        weight = 1 - math.exp(-self._step_s / smoothing_s)
        x, y = box.centre
        if self.is_confirmed and not self.is_at_edge:
            x = _clamp_centre(x, box.width, self._filter.x, self.box.width)
            y = _clamp_centre(y, box.height, self._filter.y, self.box.height)
        self._filter.correct_state(x, y, noise * self.box.size)
        self._update_box(
            self.box.width + weight * (box.width - self.box.width),
            self.box.height + weight * (box.height - self.box.height),
        )
        self.mass_px += weight * (mass_px - self.mass_px)
        self.observed_s = self._filter.time_s
        self.hit_count += 1
        self._full_mass_px = self._full_mass_px if self.is_at_edge else self.mass_px
        if self.box.compute_iou(self._rest_box) < 0.6:
            self._rest_box, self.moved_s = self.box, self.observed_s
        if self.is_confirmed and not self.has_travelled:
            distance_px = math.dist(self.box.centre, self._first_box.centre)
            self.has_travelled = distance_px > max(self._first_box.size, 0.5 * self.box.size)

    def reset_to_blob(self, blob: Blob) -> None:
        self._filter.x, self._filter.y = blob.box.centre
        self._update_box(blob.box.width + 2, blob.box.height + 2)
        self.mass_px = blob.mass_px

    def _update_box(self, width: float, height: float) -> None:
        self.box = Box.from_centre(self._filter.x, self._filter.y, width, height)


def _clamp_centre(observed: float, observed_side: float, predicted: float, side: float) -> float:
    """Move the predicted centre on one axis only as far as needed to cover the visible part."""
    tolerance = max(_MIN_COMPLETE_SIDE_FRACTION * side - observed_side, 0) / 2
    return min(max(predicted, observed - tolerance), observed + tolerance)
