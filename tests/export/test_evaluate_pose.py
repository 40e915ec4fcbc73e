"""`evaluate pose` and `evaluate board`, on synthetic rotations and heads, and real chessboards."""

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from apetrap.sources.images import read_image
from apetrap_export.evaluate.pose.chessboard import Chessboard
from apetrap_export.evaluate.pose.metrics import compute_metrics
from apetrap_export.evaluate.pose.yaw import compute_yaw_agreement, is_frontal, read_labelled_crops
from support import run_cli, write_video
from synthetic.head import write_views

RNG = np.random.default_rng(0)
HEADS = Rotation.from_rotvec(RNG.normal(0, 0.4, (6000, 3)))
NOISE_RAD = np.radians([2, 3, 6])
ESTIMATES = HEADS * Rotation.from_rotvec(RNG.normal(0, NOISE_RAD, (6000, 3)))


@pytest.fixture(scope="module")
def real_faces(data):
    return read_labelled_crops(data / "ctai/faces.csv", "test")


def write_table(path, header, values, delimiter=","):
    np.savetxt(path, values, delimiter=delimiter, header=header, comments="")
    return path


def evaluate_pose(*options, exit_code=0):
    return run_cli("evaluate", "pose", "--json", *options, exit_code=exit_code)


@settings(max_examples=15)
@given(st.integers(0, 999), st.sampled_from([0, 70, 179.5, 180]))
def test_compute_metrics_is_invariant_to_mounting_rotation(seed, angle_deg):
    axis = Rotation.random(rng=seed).apply([0, 0, 1])
    mounting = Rotation.from_rotvec(angle_deg * axis, degrees=True)
    expected = compute_metrics("", ESTIMATES[:50], HEADS[:50], None)
    actual = compute_metrics("", ESTIMATES[:50], HEADS[:50] * mounting, None)
    assert np.array(actual.covariance) == pytest.approx(np.array(expected.covariance), abs=1e-9)
    assert actual.gamma_deg == pytest.approx(expected.gamma_deg)
    assert actual.gamma_deg <= actual.epsilon_deg


def test_compute_metrics_recovers_injected_noise():
    metrics = compute_metrics("", ESTIMATES, HEADS * Rotation.from_rotvec([0, np.pi, 0]), None)
    assert metrics.epsilon_deg == pytest.approx(7, rel=0.02)
    assert np.sqrt(np.diag(metrics.covariance)) == pytest.approx(NOISE_RAD, rel=0.02)


def test_compute_metrics_with_equal_stills_reports_noise_and_low_spread():
    still_ids = ["a"] * 3000 + ["b"] * 3000
    metrics = compute_metrics("", HEADS.inv() * ESTIMATES, Rotation.identity(6000), still_ids)
    assert metrics.estimate_noise_deg == pytest.approx([7, 7], rel=0.03)
    assert (metrics.sample_count, metrics.reference_noise_deg) == (2, [0, 0])
    assert metrics.is_spread_too_low


def test_evaluate_pose_gives_same_epsilon_for_each_rotation_format(tmp_path):
    reference = write_table(tmp_path / "board.csv", "RX;RY;RZ", HEADS[:40].as_rotvec(), ";")
    options = ["--reference", reference, "--report", tmp_path / "report.html"]
    for header, values in {
        "rx,ry,rz": ESTIMATES[:40].as_rotvec(),
        "qx,qy,qz,qw": ESTIMATES[:40].as_quat(),
        "yaw_deg,pitch_deg,roll_deg": ESTIMATES[:40].as_euler("YXZ", degrees=True),
    }.items():
        options += ["--estimates", write_table(tmp_path / header, header, values)]
    epsilons_deg = [line["epsilon_deg"] for line in evaluate_pose(*options).json_lines]
    expected_deg = compute_metrics("", ESTIMATES[:40], HEADS[:40], None).epsilon_deg
    assert epsilons_deg == pytest.approx([expected_deg] * 3)


def test_evaluate_pose_rejects_rotation_vectors_in_degrees(tmp_path):
    table = write_table(tmp_path / "board.csv", "rx,ry,rz", HEADS[:40].as_rotvec(degrees=True))
    assert (
        "radians" in evaluate_pose("--reference", table, "--estimates", table, exit_code=1).stderr
    )


def test_evaluate_pose_requires_equal_still_grouping(tmp_path):
    for name, still_ids in (("board", "aabb"), ("equal", "1122"), ("different", "abab")):
        rows = [f"0,{0.2 * index},0,{still_id}" for index, still_id in enumerate(still_ids)]
        (tmp_path / name).write_text("\n".join(["rx,ry,rz,still", *rows]))
    options = ("--reference", tmp_path / "board", "--estimates")
    assert evaluate_pose(*options, tmp_path / "equal").json_lines[0]["samples"] == 2
    assert "groups the rows" in evaluate_pose(*options, tmp_path / "different", exit_code=1).stderr


def test_evaluate_pose_measures_rendered_head_from_images_tables_and_video(real_faces, tmp_path):
    views, tables = tmp_path / "views", tmp_path / "tables"
    write_views(views, next(filter(is_frontal, real_faces)), 0, 16)
    options = ("--tables", tables, "--report", tmp_path / "pose.html")
    network, landmarks = evaluate_pose("--pictures", views, *options).json_lines
    assert network["epsilon_deg"] < 8 < landmarks["epsilon_deg"] < network["spread_deg"]
    options = ("--estimates", tables / "network.csv", "--reference", tables / "board.csv")
    (from_tables,) = evaluate_pose(*options).json_lines
    assert from_tables["epsilon_deg"] == pytest.approx(network["epsilon_deg"])
    clip = write_video(tmp_path / "views.mp4", list(map(read_image, views.iterdir()))[:8], rate=5)
    from_video, _ = evaluate_pose("--pictures", clip, "--calibration", views).json_lines
    assert from_video["epsilon_deg"] < 9


@pytest.mark.parametrize("self_calibrate", [True, False])
def test_evaluate_board_matches_opencv_sample_poses(data, tmp_path, self_calibrate):
    calibration_path = data / "chessboard/left_intrinsics.yml"
    for path in data.glob("chessboard/left*.jpg"):
        (tmp_path / path.name).symlink_to(path)
    options = () if self_calibrate else ("--calibration", calibration_path)
    lines = run_cli("evaluate", "board", tmp_path, "--board", "9x6", *options, "--json").json_lines
    rotations = Rotation.from_rotvec([[line["rx"], line["ry"], line["rz"]] for line in lines])
    storage = cv2.FileStorage(str(calibration_path), cv2.FILE_STORAGE_READ)
    expected_rotations = Rotation.from_rotvec(storage.getNode("extrinsic_parameters").mat()[:, :3])
    # The sample's corners for left02 have a reprojection error above 1 px.
    is_accurate = storage.getNode("per_view_reprojection_errors").mat().ravel() < 1
    errors_deg = np.degrees((rotations.inv() * expected_rotations).magnitude())
    assert errors_deg[is_accurate | self_calibrate].max() < 0.5


def test_evaluate_board_with_square_counts_mentions_inner_corners(data):
    path = data / "chessboard/left01.jpg"
    result = run_cli("evaluate", "board", path, "--board", "10x7", exit_code=1)
    assert "inner corners" in result.stderr


@pytest.mark.parametrize("board", [Chessboard(7, 7), Chessboard(9, 6)], ids=str)
def test_resolve_symmetry_reverses_random_symmetries(board):
    expected = HEADS[:60] * Rotation.from_rotvec([0.3, 2.9, -0.8])
    ambiguous = expected * board.symmetries[RNG.integers(len(board.symmetries), size=60)]
    resolved = board.resolve_symmetry(ambiguous, ESTIMATES[:60])
    assert compute_metrics("", expected, ambiguous, None).epsilon_deg > 45
    assert compute_metrics("", expected, resolved, None).epsilon_deg < 1e-6


def test_network_yaw_on_real_faces_agrees_with_labels_and_mirroring(real_faces):
    assert min(compute_yaw_agreement(real_faces[::5], "network")) > 0.85
