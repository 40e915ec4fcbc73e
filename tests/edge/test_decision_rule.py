"""The decision rule: the threshold, mutual exclusion, drop reasons and `keep_unknown`."""

from dataclasses import replace
from types import SimpleNamespace

import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from apetrap.boxes import Box
from apetrap.faces.face import Crop
from apetrap.faces.sample import FaceSample
from apetrap.faces.track import TrackSnapshot
from apetrap.identity.decision import Identification, resolve_name_conflicts
from apetrap.identity.embedder import Embedder
from apetrap.imaging import encode_jpeg
from apetrap.pipeline.models import Models
from apetrap.pipeline.serialisation import SourceInfo
from apetrap.pipeline.track_classifier import TrackClassifier
from apetrap.settings import Settings
from apetrap.storage.record import Candidate, DropRecord
from apetrap.tracking.trajectory import Trajectory, Waypoint
from apetrap_export.demo.render import Walk, render_frames
from support import run_cli

IMAGE = np.zeros((32, 32, 3), np.uint8)
BOX = Box(0, 0, 32, 32)


def create_identification(name, confidence):
    return Identification([Candidate(name, confidence)], confidence, confidence, confidence > 0.1)


def create_track(confidence, name="A", start_s=0, duration_s=1, qualities=(1,), ape_log_odds=1):
    """Return a track with orthogonal embeddings, whose samples carry the recogniser's output."""
    samples = [
        FaceSample(Crop(IMAGE, None, 32), quality, start_s, BOX, ape_log_odds, embedding)
        for quality, embedding in zip(qualities, np.eye(10), strict=False)
    ]
    for sample in samples:
        sample.identification = create_identification(name, confidence)
    path = Trajectory(Waypoint(start_s + duration_s * step / 4, BOX) for step in range(5))
    key = f"{name}-{confidence}-{start_s}"
    return TrackSnapshot(key, 5, True, samples, IMAGE, path, Trajectory(), (32, 32))


def create_classifier(**settings):
    verifier = SimpleNamespace(verify_samples=lambda samples: samples[0].ape_log_odds > 0)
    recogniser = SimpleNamespace(identify_samples=lambda samples: samples[-1].identification)
    models = Models(SimpleNamespace(verifier=verifier), Embedder(), recogniser, None)
    return TrackClassifier(models, msgspec.convert(settings, Settings))


def classify_in_order(tracks, **settings):
    """Return each track's name or drop reason, as if they had finished together."""
    classifier, labels = create_classifier(**settings), []
    for index, track in enumerate(tracks):
        concurrent = [later for later in tracks[index + 1 :] if later.start_s < track.end_s]
        classification = classifier.classify_track(track, concurrent)
        labels.append(classification.individual or classification.drop_reason)
    return labels


@pytest.mark.parametrize(("settings", "threshold"), [({}, 0.85), ({"min_confidence": 0.6}, 0.6)])
def test_track_is_named_only_above_min_confidence(settings, threshold):
    tracks = [create_track(threshold), create_track(threshold + 0.001, start_s=5)]
    assert classify_in_order(tracks, identity=settings) == ["unknown", "A"]


@pytest.mark.parametrize(
    ("tracks", "expected"),
    [
        ([create_track(0.99), create_track(0.991)], ["name_taken", "name_taken"]),
        ([create_track(0.999), create_track(0.9)], ["A", "name_taken"]),
        ([create_track(0.9), create_track(0.999)], ["name_taken", "A"]),
        ([create_track(0.99), create_track(0.99, "B")], ["A", "B"]),
        ([create_track(0.99), create_track(0.99, start_s=5)], ["A", "A"]),
    ],
)
def test_mutual_exclusion_applies_to_concurrent_matches_only(tracks, expected):
    assert classify_in_order(tracks) == expected


def test_assigned_name_is_withheld_from_more_confident_overlapping_track():
    classifier = create_classifier()
    assert classifier.classify_track(create_track(0.9), []).individual == "A"
    assert classifier.classify_track(create_track(0.9999), []).drop_reason == "name_taken"


def test_track_keeps_its_name_when_classified_again():
    classifier, track = create_classifier(), create_track(0.99)
    assert [classifier.classify_track(track, []).individual for _ in range(2)] == ["A", "A"]


@given(st.lists(st.tuples(st.sampled_from("AB"), st.floats(0, 1)), max_size=6))
def test_resolve_name_conflicts_accepts_each_name_at_most_once(claims):
    faces = resolve_name_conflicts([create_identification(*claim) for claim in claims])
    names = [name for face in faces if (name := face.get_accepted_name(0.5))]
    assert len(names) == len(set(names))


def test_resolve_name_conflicts_divides_probability_by_odds():
    claims = [("A", 0.9), ("A", 0.5), ("B", 0.9)]
    faces = resolve_name_conflicts([create_identification(*claim) for claim in claims])
    assert [face.confidence for face in faces] == pytest.approx([9 / 11, 1 / 11, 0.9])


@pytest.mark.parametrize("keep_unknown", [False, True])
@pytest.mark.parametrize(
    ("track", "reason"),
    [
        (create_track(0.99, duration_s=0.39), "too_short"),
        (replace(create_track(0.99), detection_count=2), "too_short"),
        (replace(create_track(0.99), is_confirmed=False), "not_an_ape"),
        (create_track(0.99, ape_log_odds=-1), "not_an_ape"),
        (create_track(0.99, qualities=[0.029]), "poor_quality"),
        (create_track(0.5), "unknown"),
        (create_track(0.99, "B"), "name_taken"),
    ],
)
def test_keep_unknown_stores_only_usable_unnamed_faces(track, reason, keep_unknown):
    classifier = create_classifier(card={"keep_unknown": keep_unknown, "keep_tentative": False})
    classification = classifier.classify_track(track, [create_track(0.991, "B")])
    result = classifier.create_result(track, classification, SourceInfo("clip", "id"))
    if keep_unknown and reason in ("unknown", "name_taken"):
        assert result.record.individual is None
    else:
        assert result == DropRecord(0, track.end_s, track.detection_count, reason)


@pytest.mark.parametrize("keep_unknown", [False, True])
@pytest.mark.parametrize(
    ("track", "expected_status"),
    [
        (create_track(0.99), "named"),
        (create_track(0.5), "tentative"),
        (create_track(0.99, "B"), "tentative"),
        (create_track(0.01), "unknown"),
    ],
)
def test_probably_enrolled_track_is_stored_as_tentative(track, expected_status, keep_unknown):
    classifier = create_classifier(card={"keep_unknown": keep_unknown})
    classification = classifier.classify_track(track, [create_track(0.991, "B")])
    result = classifier.create_result(track, classification, SourceInfo("clip", "id"))
    if expected_status == "unknown" and not keep_unknown:
        assert result.reason == "unknown"
    else:
        assert result.record.status == expected_status
        assert (result.record.individual is None) == (expected_status != "named")
        assert result.record.candidates


def test_track_at_every_minimum_is_named():
    track = replace(create_track(0.99, duration_s=0.4, qualities=[0.03]), detection_count=3)
    assert classify_in_order([track]) == ["A"]


def test_samples_below_min_quality_do_not_affect_identification():
    track = create_track(0.99, qualities=[1, 0.01])
    track.samples[1].identification = create_identification("B", 0.99)
    assert classify_in_order([track]) == ["A"]


@pytest.mark.parametrize(
    ("first_confidence", "settings", "expected"),
    [
        (0.98, {}, "A"),
        (0.96, {}, "B"),
        (0.98, {"identity": {"min_confidence": 0.99}}, "B"),
        (0.17, {}, "unknown"),
        (0.19, {}, "B"),
        (0.17, {"card": {"keep_unknown": True}}, "B"),
    ],
)
def test_identification_stops_early_only_at_extreme_confidence(
    first_confidence, settings, expected
):
    """The first subset has 3 samples and matches A; all 4 samples match B."""
    track = create_track(first_confidence, qualities=[1] * 4)
    track.samples[2].identification = create_identification("B", 0.999)
    assert classify_in_order([track], **settings) == [expected]


@pytest.mark.parametrize(
    ("names", "settings", "expected"),
    [
        (["Fredy", "Sumatra"], "", {"Fredy", "Sumatra"}),
        (["Fredy", "Fredy"], "", {None}),
        (["Fredy"], "identity.min_confidence = 1", {None}),
    ],
)
def test_identify_applies_decision_rule_to_image(bundle, tmp_path, names, settings, expected):
    image_path, config = tmp_path / "image.jpg", tmp_path / "settings.toml"
    positions = zip(names, [(150, 150), (470, 150)], strict=False)
    walks = [Walk(name, 0, 1, position, position, 115) for name, position in positions]
    image_path.write_bytes(encode_jpeg(next(render_frames(walks)), 95))
    config.write_text(settings)
    result = run_cli("identify", image_path, "--bundle", bundle, "--config", config, "--json")
    assert sorted(line["candidates"][0]["individual"] for line in result.json_lines) == names
    assert {line["individual"] for line in result.json_lines} == expected


@pytest.mark.parametrize(("min_quality", "expected"), [(0, "Fredy"), (1, None)])
def test_identify_names_only_faces_of_min_quality(bundle, tmp_path, min_quality, expected):
    image_path, config = tmp_path / "image.jpg", tmp_path / "settings.toml"
    walk = Walk("Fredy", 0, 1, (150, 150), (150, 150), 64)
    image_path.write_bytes(encode_jpeg(next(render_frames([walk])), 95))
    config.write_text(f"faces.min_quality = {min_quality}")
    result = run_cli("identify", image_path, "--bundle", bundle, "--config", config, "--json")
    assert [line["individual"] for line in result.json_lines] == [expected]
