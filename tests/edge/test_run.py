"""`run` and `list` on rendered clips."""

import shutil
import subprocess
import sys

import cv2
import numpy as np
import pytest

from apetrap.drawing import GREEN
from apetrap.errors import raise_error
from apetrap.sources.video import VideoReader
from apetrap.storage.card import Card
from apetrap_export.demo.render import UNKNOWN_NAME, Walk, render_frames, write_clip
from support import list_individuals, list_tracks, run_cli


@pytest.fixture
def run_frames(bundle, tmp_path):
    """Return a function that runs frames onto tmp_path/card and returns (tracks, stderr)."""

    def run_clip(images, *options, settings=""):
        clip, card, config = (tmp_path / name for name in ("clip.mp4", "card", "settings.toml"))
        write_clip(clip, images)
        config.write_text(settings)
        result = run_cli(
            "run", clip, "--bundle", bundle, "--card", card, "--config", config, *options
        )
        return list_tracks(card), result.stderr

    return run_clip


def render_stationary(*apes):
    """Render each (name, start_s, end_s, x) as an ape at a fixed position."""
    return render_frames([Walk(*ape, (x, 150), (x, 150), 115) for *ape, x in apes])


def test_run_stores_documented_fields_in_under_100_kb(fredy_clip, bundle, tmp_path):
    result = run_cli("run", fredy_clip, "--bundle", bundle, "--card", tmp_path, "--json")
    (track,) = list_tracks(tmp_path)
    assert result.json_lines == [track]
    assert (track["source"], track["individual"], track["start_s"]) == (str(fredy_clip), "Fredy", 0)
    assert track["frames"] >= 3
    scores = [candidate["score"] for candidate in track["candidates"]]
    assert len(scores) == 3
    assert scores == sorted(scores, reverse=True)
    assert track["confidence"] == pytest.approx(scores[0], abs=1e-3)
    (path,) = Card(tmp_path).find_track_files()
    assert path.stat().st_size < 100_000


def test_run_stores_unknown_face_only_with_keep_unknown(run_frames, tmp_path):
    images = list(render_stationary((UNKNOWN_NAME, 0, 1, 300)))
    tracks, stderr = run_frames(images, settings="card.keep_tentative = false")
    assert tracks == []
    assert "1 unknown" in stderr
    assert {path.suffix for path in (tmp_path / "card").rglob("*.*")} == {".json"}
    (track,), _ = run_frames(images, "--keep-unknown")
    assert track["individual"] is None
    assert len(track["candidates"]) == 3


def test_run_stores_motionless_ape_as_one_track(run_frames):
    (track,), _ = run_frames([next(render_stationary(("Sumatra", 0, 1, 300)))] * 700)
    assert (track["individual"], track["start_s"]) == ("Sumatra", 0)
    assert track["end_s"] > 34.5


@pytest.mark.parametrize("end_s", [1.2, 2.5])
@pytest.mark.parametrize(("min_confidence", "expected"), [(0.85, []), (0.5, ["Fredy"])])
def test_run_divides_confidence_between_concurrent_matches(
    run_frames, end_s, min_confidence, expected
):
    tracks, _ = run_frames(
        render_stationary(("Fredy", 0, 2.5, 150), ("Fredy", 0, end_s, 470)),
        "--keep-unknown",
        settings=f"faces.rejoin_within_s = 0\nidentity.min_confidence = {min_confidence}",
    )
    # Each face alone would be named, so only mutual exclusion can withhold the name.
    top_candidates = [track["candidates"][0] for track in tracks]
    scores = [(candidate["individual"], candidate["score"]) for candidate in top_candidates]
    assert scores == [("Fredy", pytest.approx(1, abs=0.05))] * 2
    assert [track["individual"] for track in tracks if track["individual"]] == expected


def test_run_names_concurrent_faces_of_different_individuals(run_frames):
    tracks, _ = run_frames(render_stationary(("Fredy", 0, 1.5, 150), ("Sumatra", 0, 1.5, 470)))
    assert sorted(track["individual"] for track in tracks) == ["Fredy", "Sumatra"]


@pytest.mark.parametrize(
    ("name", "expected"), [("Fredy", ["Fredy"]), ("Sumatra", ["Fredy", "Sumatra"])]
)
def test_run_rejoins_tracks_after_gap_only_if_faces_match(run_frames, name, expected):
    tracks, _ = run_frames(render_stationary(("Fredy", 0, 1, 300), (name, 2.5, 4.5, 300)))
    assert [track["individual"] for track in tracks] == expected
    assert tracks[-1]["end_s"] > 4


def test_run_drops_track_shorter_than_min_track_s(run_frames):
    tracks, stderr = run_frames(render_stationary(("Fredy", 0, 0.3, 300)), "--keep-unknown")
    assert tracks == []
    assert "too short" in stderr


def test_run_counts_faceless_body_in_party_size(run_frames, tmp_path):
    images = list(render_stationary(("Fredy", 0, 2.5, 110)))
    for index, image in enumerate(images):
        cv2.ellipse(image, (660 - 8 * index, 250), (45, 70), 0, 0, 360, (25, 25, 30), cv2.FILLED)
    run_frames(images)
    (record,) = Card(tmp_path / "card").read_track_records(raise_error)
    assert record.party_size == 2
    assert all(abs(crop.rotation[1]) < np.radians(20) for crop in record.crops)


def test_repeated_run_adds_no_duplicates(fredy_clip, bundle, tmp_path):
    card, config = tmp_path / "card", tmp_path / "settings.toml"
    options = ("--bundle", bundle, "--card", card)
    run_cli("run", fredy_clip, "--keep-unknown", "--card", card)
    (unknown,) = list_tracks(card)
    run_cli("run", fredy_clip, *options)
    (named,) = list_tracks(card)
    assert (named["id"], named["individual"]) == (unknown["id"], "Fredy")

    renamed_clip = shutil.copy(fredy_clip, tmp_path / "copy.mp4")
    assert "2 done before" in run_cli("run", fredy_clip, renamed_clip, *options).stderr
    config.write_text("[faces]\nmin_detections = 4\n[motion]\nsensitivity = 30")
    run_cli("run", fredy_clip, *options, "--config", config)
    assert list_tracks(card) == [named]


def test_run_repeats_clip_after_interruption_or_damage(fredy_clip, bundle, tmp_path):
    command = ("run", fredy_clip, "--bundle", bundle, "--card", tmp_path)
    run_cli(*command)
    expected = list_tracks(tmp_path)
    next(tmp_path.rglob("source.json")).unlink()
    assert "1 processed" in run_cli(*command).stderr
    assert list_tracks(tmp_path) == expected

    (path,) = Card(tmp_path).find_track_files()
    path.write_bytes(path.read_bytes()[:1000])
    assert path.name in run_cli("list", tmp_path, exit_code=1).stderr
    run_cli(*command)
    assert list_tracks(tmp_path) == expected


def test_annotate_writes_labelled_video_that_run_ignores(fredy_clip, bundle, tmp_path):
    shutil.copy(fredy_clip, tmp_path)
    command = ("run", tmp_path, "--bundle", bundle, "--card", tmp_path / "card")
    run_cli(*command)
    run_cli(*command, "--annotate")
    (path,) = (tmp_path / "card/annotated").glob("*.mp4")
    images = [frame.image.astype(int) for frame in VideoReader(path)]
    assert len(images) == 30
    assert (np.abs(images[10] - GREEN).max(2) < 25).sum() > 300
    assert "1 file: 1 done before" in run_cli(*command).stderr


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ("[card]\nkeep_unknwon = true", "keep_unknwon"),
        ("[identity]\nmin_confidence = 80", "min_confidence"),
        ("[motion]\nsplit_share = 11", "split_share"),
        ("[card\n", "line 1"),
    ],
)
def test_run_rejects_invalid_settings_with_cause(fredy_clip, tmp_path, settings, expected):
    card, config = tmp_path / "card", tmp_path / "bad.toml"
    config.write_text(settings)
    options = ("--keep-unknown", "--card", card, "--config", config)
    stderr = run_cli("run", fredy_clip, *options, exit_code=1).stderr
    assert "bad.toml" in stderr
    assert expected in stderr
    assert not card.exists()


def test_run_requires_bundle_or_keep_unknown(fredy_clip, tmp_path):
    assert "--keep-unknown" in run_cli("run", fredy_clip, "--card", tmp_path, exit_code=2).stderr
    assert "not an apetrap card" in run_cli("list", tmp_path, exit_code=1).stderr


def test_run_imports_no_laptop_library_and_disables_telemetry(fredy_clip, bundle, tmp_path):
    program = """
import os, sys
os.environ.pop("ORT_DISABLE_TELEMETRY", None)
class ImportChecker:
    def find_spec(self, name, *_):
        assert name not in ("sklearn", "scipy", "torch", "pandas", "apetrap_export"), name
        assert name != "onnxruntime" or os.environ["ORT_DISABLE_TELEMETRY"] == "1"
sys.meta_path.insert(0, ImportChecker())
from apetrap.cli import main
main()
"""
    arguments = ("run", fredy_clip, "--bundle", bundle, "--card", tmp_path)
    subprocess.run([sys.executable, "-c", program, *arguments], check=True)
    assert list_individuals(tmp_path) == ["Fredy"]
