"""Multi-body tracker: measure, split and merge, confirm or drop, detect, update the background."""

import math
from itertools import combinations, count

import cv2

from apetrap.arrays import Image
from apetrap.boxes import Box
from apetrap.settings import MotionSettings
from apetrap.sources.frame import Frame
from apetrap.tracking import reidentification
from apetrap.tracking.background import BackgroundModel, is_global_change
from apetrap.tracking.blobs import find_blobs, get_region_box
from apetrap.tracking.body import Body
from apetrap.tracking.chrominance import ColourModel
from apetrap.tracking.split_merge import are_adjacent, merge_fragments, split_body
from apetrap.tracking.target import SceneChanges, Target

_MAX_BODIES = 24
_IDLE_UPDATE_INTERVAL_S = 8.0  # A static scene is processed only to track its lighting.
_MIN_HITS = 3
_CONFIRMATION_DELAY_S = 0.25
_MAX_REST_S = 15 * 60
_RESET_GRACE_PERIOD_S = 2.0
_NEW_BODY_GRACE_PERIOD_S = 2.0
_MISS_TIMEOUT_S = 0.4
_OCCLUDED_MISS_TIMEOUT_S = 1.5
_LOST_RETENTION_S = 4.0
_MIN_COLOUR_CONTRAST = 0.5
_MIN_ISOLATED_VISIBILITY = 0.8
_LARGE_BODY_FRACTION = 0.03


class BodyTracker:
    def __init__(self, settings: MotionSettings) -> None:
        self._settings = settings
        self._background: BackgroundModel | None = None
        self._bodies: list[Body] = []
        self._lost_bodies: list[Body] = []
        self._ids = count(1)
        self._time_s = -math.inf  # Of the last frame that was fully processed.
        self._bounds = Box(0, 0, 0, 0)
        self.scene_changes = SceneChanges()

    @property
    def has_fast_target(self) -> bool:
        """Whether a body is too fast to be tracked at the idle frame rate."""
        return any(body.is_moving_fast for body in self._bodies)

    def update_targets(self, frame: Frame, stride_factor: int = 1) -> list[Target]:
        """Return the confirmed targets. `stride_factor` multiplies each body's pixel stride."""
        time_s, background = frame.time_s, self._background
        is_idle = not self._bodies and time_s - self._time_s < _IDLE_UPDATE_INTERVAL_S
        if is_idle and background and background.is_static(frame.subsampled_image):
            return []
        image, self._time_s = frame.low_res_image, time_s
        if background is None or background.shape != image.shape:
            background = self._background = BackgroundModel(image, time_s, self._settings)
            self._bodies, self._bounds = [], Box.from_shape(image.shape)
        foreground = background.compute_foreground_mask(image)
        for mask in self._settings.masks:
            foreground[get_region_box(mask, image.shape).get_slices(image.shape)] = 0
        if is_global_change(foreground):
            background.reset_model(image, time_s)
            foreground[:], self.scene_changes.last_global_change_s = 0, time_s
        background.suppress_ghosts(image, foreground, time_s)

        if self._bodies:
            self._measure_bodies(image, foreground, stride_factor)
            self._bodies = merge_fragments(self._bodies, foreground, time_s)
            for body in list(self._bodies):
                if body in self._bodies:  # Confirming a body removes its predecessor.
                    self._update_lifecycle(body, image, foreground, background)
        self._lost_bodies = [
            body for body in self._lost_bodies if time_s - body.observed_s < _LOST_RETENTION_S
        ]
        self._detect_bodies(foreground, background.min_body_mass_px)
        if any(body.is_confirmed for body in self._bodies):
            self.scene_changes.last_motion_s = time_s
        # Bodies that never travel, such as foliage and ripples, blend into the background.
        excluded_boxes = (
            body.search_region
            for body in self._bodies
            if body.has_travelled or time_s - body.created_s < _NEW_BODY_GRACE_PERIOD_S
        )
        background.update_model(image, time_s, excluded_boxes)
        scale = frame.bounds.width / image.shape[1]
        return [self._create_target(body, scale) for body in self._bodies if body.is_confirmed]

    def _measure_bodies(self, image: Image, foreground: Image, stride_factor: int) -> None:
        settings = self._settings
        for body in self._bodies:
            body.predict_state(self._time_s)
            body.is_overlapping = False
            body.is_at_edge = not self._bounds.contains_box(body.box.scale_size(1.1))
        neighbours: dict[Body, list[Box]] = {body: [] for body in self._bodies}
        for first, second in combinations(self._bodies, 2):
            ratio = reidentification.compute_merge_ratio(first.box, second.box)
            if ratio < 1.6:
                neighbours[first].append(second.box)
                neighbours[second].append(first.box)
            if first.is_confirmed and second.is_confirmed and ratio < 1:
                first.is_overlapping = second.is_overlapping = True
                if ratio < settings.merge_ratio:
                    reidentification.merge_groups(first, second)

        for body, boxes in neighbours.items():
            stride = stride_factor * math.ceil(math.sqrt(body.box.area / settings.stride_area_px))
            observation = body.measure_moments(image, foreground, boxes, stride)
            body.correct_state(observation, settings.min_fill)
            # An ape that approaches head-on only grows. Foliage is never this large and dense.
            large_mass_px = max(_LARGE_BODY_FRACTION * self._bounds.area, 0.45 * body.box.area)
            body.has_travelled |= body.is_confirmed and body.mass_px > large_mass_px
            if body.visible_fraction and not body.is_overlapping:
                split_body(body, foreground)
                if body.is_confirmed and body.visible_fraction > _MIN_ISOLATED_VISIBILITY:
                    body.isolated_s = self._time_s
                    body.isolated_hit_count += not any(are_adjacent(body.box, box) for box in boxes)
                    self._update_identity(body, image)

    def _update_identity(self, body: Body, image: Image) -> None:
        if self._settings.recover_identity:
            if body.identity.group:
                reidentification.reassign_identity(body, self._bodies + self._lost_bodies, image)
            if not body.is_at_edge:
                reidentification.update_appearance(body, image, self._time_s)
        elif body.identity.group:
            reidentification.leave_group(body, is_certain=False)

    def _update_lifecycle(
        self, body: Body, image: Image, foreground: Image, background: BackgroundModel
    ) -> None:
        """Confirm `body`, drop it, mark it as lost or leave it unchanged."""
        time_s, peers = self._time_s, [peer for peer in self._bodies if peer is not body]
        still_s = time_s - body.moved_s
        if body.is_confirmed:
            is_static = not body.has_travelled or still_s >= _CONFIRMATION_DELAY_S
            is_check_due = is_static and time_s - body.checked_s >= _CONFIRMATION_DELAY_S
        else:
            older_boxes = (peer.box for peer in peers if peer.created_s <= body.created_s)
            if not body.visible_fraction or body.box.overlaps_any(older_boxes, 0.6):
                self._bodies.remove(body)
                return
            age_s = time_s - body.created_s
            is_check_due = age_s >= _CONFIRMATION_DELAY_S and body.hit_count >= _MIN_HITS
        if is_check_due:
            body.checked_s, region = time_s, body.search_region
            confirmed_boxes = (peer.box for peer in peers if peer.is_confirmed)
            if not region.overlaps_any(confirmed_boxes, 0) and (
                still_s > _MAX_REST_S or background.is_false_foreground(image, foreground, region)
            ):
                background.reset_region(image, region)
                foreground[region.get_slices(image.shape)] = 0
                self._bodies.remove(body)
                return
            if not body.is_confirmed:
                self._confirm_body(body, peers, image, foreground)
        if body.is_confirmed and (body.is_at_edge or not body.visible_fraction):
            self._expire_body(body, peers)

    def _confirm_body(self, body: Body, peers: list[Body], image: Image, foreground: Image) -> None:
        body.is_confirmed = True
        if self._settings.energy == "chrominance":
            context_box = body.box.scale_size(3).get_intersection(self._bounds)
            model = ColourModel(image, body.box, context_box, foreground)
            body.colour_model = model if model.contrast > _MIN_COLOUR_CONTRAST else None
        if not self._settings.recover_identity:
            return
        candidates = peers + self._lost_bodies
        if previous := reidentification.find_predecessor(body, candidates, image, self._time_s):
            body.identity, body.has_travelled = previous.identity, previous.has_travelled
            body.isolated_hit_count = previous.isolated_hit_count
            (self._lost_bodies if previous in self._lost_bodies else self._bodies).remove(previous)

    def _expire_body(self, body: Body, peers: list[Body]) -> None:
        """Drop `body` if it has left the image, or mark it as lost after the miss timeout."""
        min_area = (0.3 if body.visible_fraction else 0.9) * body.box.area
        if body.box.get_intersection(self._bounds).area < min_area:
            self._bodies.remove(body)
            return
        is_occluded = body.box.overlaps_any((peer.box for peer in peers), 0.5)
        timeout_s = _OCCLUDED_MISS_TIMEOUT_S if is_occluded else _MISS_TIMEOUT_S
        since_reset_s = self._time_s - self.scene_changes.last_global_change_s
        in_grace_period = body.has_travelled and since_reset_s < _RESET_GRACE_PERIOD_S
        if not in_grace_period and self._time_s - body.observed_s > timeout_s:
            self._bodies.remove(body)
            self._lost_bodies.append(body)

    def _detect_bodies(self, foreground: Image, min_mass_px: float) -> None:
        settings, shape = self._settings, foreground.shape
        for body in self._bodies:
            foreground[body.box.scale_size(1.1).get_slices(shape)] = 0
        if cv2.countNonZero(foreground) < min_mass_px:
            return
        for region in settings.regions:
            for blob in find_blobs(foreground, get_region_box(region, shape), min_mass_px):
                box, mass_px = blob
                # Inside the search region of a body, a blob must be larger than a limb.
                nearby = (body for body in self._bodies if box.compute_overlap(body.search_region))
                if (
                    len(self._bodies) < _MAX_BODIES
                    and mass_px / box.area >= settings.min_density
                    and all(mass_px > settings.split_fraction * body.mass_px for body in nearby)
                ):
                    self._bodies.append(Body(next(self._ids), blob, self._time_s))
                    foreground[box.get_slices(shape)] = 0

    def _create_target(self, body: Body, scale: float) -> Target:
        return Target(
            body.identity.id,
            body.box.get_intersection(self._bounds).scale_coordinates(scale),
            body.slant_deg,
            body.identity.group,
            body.identity.ambiguity_count,
            body.has_travelled,
            self._time_s - body.moved_s,
            body.is_obscured,
        )
