"""The body tracker, its numerical components and the supervisor."""

from itertools import groupby

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from apetrap.boxes import Box
from apetrap.faces.face import Face
from apetrap.faces.track import FaceTrack
from apetrap.pipeline.association import BodyAssociator
from apetrap.settings import MotionSettings
from apetrap.sources.frame import Frame
from apetrap.tracking.kalman import KalmanFilter2D
from apetrap.tracking.moments import SampleGrid, compute_observation
from apetrap.tracking.reidentification import compute_merge_ratio
from apetrap.tracking.supervisor import ESSENTIAL_VALUE, Supervisor, load_modules
from apetrap.tracking.target import Target
from apetrap.tracking.tracker import BodyTracker
from apetrap.tracking.trajectory import MAX_WAYPOINTS, Trajectory, Waypoint
from apetrap_export.demo.render import render_foliage

BACKGROUND = render_foliage((320, 180), 0)
BLACK, BROWN = (25, 22, 28), (40, 60, 170)


def render_bodies(*bodies, width_px=24):
    """Draw an ellipse for each (centre x, colour) in `bodies`."""
    image = BACKGROUND.copy()
    for x, colour in bodies:
        cv2.ellipse(image, ((x, 100), (width_px, 56), 0), colour, -1)
    return image


def render_walk(time_s):
    return render_bodies((50 * time_s - 30, BROWN))


def render_crossing(time_s, second_colour=BROWN):
    return render_bodies((50 * time_s - 30, BLACK), (350 - 50 * time_s, second_colour))


def run_tracker(render, duration_s, frame_rate_hz=10, **settings):
    """Return the targets of each frame."""
    tracker = BodyTracker(MotionSettings(**settings))
    times_s = (index / frame_rate_hz for index in range(int(duration_s * frame_rate_hz)))
    return [
        tracker.update_targets(Frame(index, time_s, render(time_s).view))
        for index, time_s in enumerate(times_s)
    ]


def get_ids(frames):
    return {target.id for targets in frames for target in targets}


def get_keys_left_to_right(targets):
    return [target.tracklet_key for target in sorted(targets, key=lambda target: target.box.left)]


@given(st.integers(0, 2**32 - 1).map(np.random.default_rng))
def test_kalman_filter_matches_opencv(rng):
    kalman = KalmanFilter2D(0, 0, 0, position_std_px=3, velocity_std_px_s=20)
    reference = cv2.KalmanFilter(2, 1, 0, cv2.CV_64F)
    reference.errorCovPost, reference.measurementMatrix = np.diag([9.0, 400]), np.array([[1.0, 0]])
    reference.measurementNoiseCov = np.array([[4.0]])
    for dt, x in zip(rng.uniform(0.01, 1, 10), rng.normal(0, 30, 10), strict=True):
        kalman.predict_state(kalman.time_s + dt, process_noise_px_s=7)
        kalman.correct_state(x, 0, measurement_noise_px=2)
        reference.transitionMatrix = np.array([[1, dt], [0, 1]])
        reference.processNoiseCov = 49 * np.array([[dt**3 / 3, dt**2 / 2], [dt**2 / 2, dt]])
        reference.predict()
        expected = reference.correct(np.array([[x]])).ravel()
        assert [kalman.x, kalman.velocity_x_px_s] == pytest.approx(expected)


@given(st.floats(-80, 80), st.integers(1, 3))
def test_compute_observation_recovers_ellipse_parameters(slant_deg, stride):
    energy = np.zeros((200, 200), np.uint8)
    cv2.ellipse(energy, ((110, 90), (24, 70), slant_deg), 1, -1)
    grid = SampleGrid.from_box(Box.from_shape(energy.shape), energy.shape, stride)
    observation = compute_observation(energy[grid], grid, Box.from_centre(110, 90, 90, 90), [])
    assert observation.box.centre[0] == pytest.approx(110.5, abs=1)
    assert 88 < observation.box.centre[1] < 91  # Offset upwards from the centroid.
    assert observation.slant_deg == pytest.approx(slant_deg, abs=3)
    assert observation.mass_px == pytest.approx(energy.sum(), rel=0.1)


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [((0, 0, 20, 60), (25, 0, 30, 10), 1), ((0, 0, 20, 20), (6, 8, 20, 20), 0.5)],
)
def test_merge_ratio_is_distance_over_sum_of_radii(first, second, expected):
    ratio = compute_merge_ratio(Box.from_centre(*first), Box.from_centre(*second))
    assert ratio == pytest.approx(expected)


@given(st.integers(1, 3000))
def test_trajectory_decimation_preserves_time_span(count):
    trajectory = Trajectory(Waypoint(index / 10, Box(index, 0, 5, 5)) for index in range(count))
    assert len(trajectory.waypoints) <= MAX_WAYPOINTS
    for index in (0, count // 3, count - 1):
        assert trajectory.interpolate_box(index / 10).left == pytest.approx(index)


@pytest.mark.parametrize("settings", [{}, {"energy": "chrominance"}, {"stride_area_px": 100}])
@pytest.mark.parametrize("frame_rate_hz", [5, 30])
def test_tracker_localises_moving_body_as_one_target(settings, frame_rate_hz):
    frames = run_tracker(render_walk, 6, frame_rate_hz, **settings)
    assert len(get_ids(frames)) == 1
    (target,) = frames[4 * frame_rate_hz]
    assert target.box.compute_iou(Box.from_centre(170, 100, 24, 56)) > 0.7


def test_tracker_preserves_ids_of_crossing_bodies():
    frames = run_tracker(render_crossing, 6)
    assert [target.group for target in frames[38]] == [get_ids([frames[20]])] * 2
    assert get_keys_left_to_right(frames[58]) == get_keys_left_to_right(frames[20])[::-1]


@pytest.mark.parametrize("recover_identity", [True, False])
def test_tracker_reidentifies_reversing_bodies_only_with_recover_identity(recover_identity):
    def render(time_s):
        offset_px = 50 * abs(time_s - 3.8)
        return render_bodies((160 - offset_px, BLACK), (160 + offset_px, BROWN))

    frames = run_tracker(render, 6, recover_identity=recover_identity)
    before, after = get_keys_left_to_right(frames[20]), get_keys_left_to_right(frames[58])
    assert (before == after) == recover_identity


def test_body_trajectory_ends_at_ambiguous_merge():
    frames = run_tracker(lambda time_s: render_crossing(time_s, BLACK), 6)
    face = Face(Box.from_centre(70, 82, 14, 14), 1, np.zeros((3, 2)))
    associator, track = BodyAssociator(), FaceTrack(face, Frame(20, 2.0, BACKGROUND.copy))
    for index, targets in enumerate(frames):
        associator.assign_bodies(index / 10, targets, [track] if index >= 20 else [])
    first, *_, last = track.body_trajectory.waypoints
    assert first.time_s < 1.5
    assert 3 < last.time_s < 3.8


def test_tracker_does_not_split_body_behind_trunk():
    def render(time_s):
        image = render_bodies((50 * time_s - 60, BLACK), width_px=90)
        image[:, 155:167] = 130
        return image

    assert len(get_ids(run_tracker(render, 7))) == 1


def test_tracker_suppresses_ghost_of_body_in_first_frame():
    (target,) = run_tracker(lambda time_s: render_bodies((100 + 50 * time_s, BLACK)), 3.5)[-1]
    assert target.box.centre[0] == pytest.approx(270, abs=8)


def test_tracker_preserves_id_of_body_stationary_for_ten_minutes():
    def render(time_s):
        return render_bodies((min(40 * time_s - 20, 150) + 40 * max(time_s - 605, 0), BLACK))

    frames = run_tracker(render, 608, frame_rate_hz=4)
    assert len(get_ids(frames)) == 1
    assert all(len(targets) == 1 for targets in frames[10:])


def test_tracker_ignores_masked_motion():
    assert not get_ids(run_tracker(render_walk, 5, masks=((0, 0.3, 1, 0.5),)))


def test_tracker_starts_targets_only_in_regions():
    frames = run_tracker(render_walk, 6, regions=((0.5, 0, 0.5, 1),))
    assert min(target.box.left for targets in frames for target in targets) > 140


def test_supervisor_sheds_and_restores_work_in_order_of_value():
    clock_s = time_s = 0.0

    def simulate_work():
        nonlocal clock_s
        clock_s += 0.075 if 5 < time_s < 25 else 0.005

    class FakeModule:
        def __init__(self, value):
            self.value = value

        def look(self, frame, targets):
            simulate_work()
            return []

    supervisor = Supervisor(map(FakeModule, (10, ESSENTIAL_VALUE, 50)))
    levels = []
    while time_s < 80:
        start_s = clock_s
        simulate_work()  # Stages outside the supervisor count towards the load.
        supervisor.run_modules(Frame(0, time_s, BACKGROUND.view), [])
        supervisor.adapt_level(time_s, clock_s - start_s)
        modules, stride_factor, interval_factor = supervisor.level
        levels.append(([module.value for module in modules], stride_factor, interval_factor))
        time_s += 0.1 * interval_factor
    expected = [([100, 50, 10], 1, 1), ([100, 50], 1, 1), ([100], 1, 1)]
    expected += [([100], 2, 1), ([100], 3, 1), ([100], 3, 2)]
    assert [level for level, _ in groupby(levels)] == expected + expected[-2::-1]


def test_face_and_hands_module_marks_moving_skin_regions():
    (module,) = load_modules(["face-and-hands"])
    for x in (100, 106):
        image = render_bodies((x, BLACK), width_px=40)
        for y, radius in ((82, 7), (115, 4)):
            cv2.circle(image, (x, y), radius, (120, 140, 210), -1)
        marks = module.look(Frame(0, 0, image.view), [Target(1, Box.from_centre(x, 100, 40, 56))])
        assert {mark.label: mark.box.centre for mark in marks} == {
            "face": pytest.approx((x, 82), abs=2),
            "hand": pytest.approx((x, 115), abs=2),
        }
