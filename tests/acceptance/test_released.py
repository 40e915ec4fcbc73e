"""Files that released versions wrote. Never regenerate them: add a directory for a new release.

`v1` was written by 0.1.0 and 0.2.0. The neural bundles carry a toy network, to keep them small.
All faces are the demo's.
"""

import json
import shutil

import pytest

from apetrap.identity.bundle import read_gallery
from apetrap.storage.card import Card
from apetrap.storage.tracks import read_track
from camp_support import export_tracks, open_review_client, read_csv_rows
from support import ROOT, list_tracks, run_cli

RELEASED = ROOT / "tests/released"


@pytest.mark.parametrize("release", ["v1", "0.3.0"])
def test_released_card_lists_same_tracks_with_all_parts(release):
    card = RELEASED / release / "card"
    expected_tracks = map(json.loads, (card.parent / "list.jsonl").read_text().splitlines())
    for expected, actual in zip(expected_tracks, list_tracks(card), strict=True):
        assert expected.items() <= actual.items()
    for track in map(read_track, Card(card).find_track_files()):
        assert len(track.crop_jpegs) == len(track.record.crops) >= 9
        assert track.context_jpeg
        assert track.embeddings.shape[1] == 256
    (status,) = run_cli("status", "--card", card, "--json").json_lines
    assert (status["runs"], status["cut_short"]) == (1, 0)


@pytest.mark.parametrize(
    ("bundle_name", "expected_confidence"),
    [("v1/neural.bundle", 0.88), ("v1/classic.bundle", 0.25), ("0.3.0/site.bundle", 0.88)],
)
def test_released_bundle_gives_same_identification(photos, bundle_name, expected_confidence):
    bundle = RELEASED / bundle_name
    face = run_cli("identify", photos / "Fredy", "--bundle", bundle, "--json").json_lines[0]
    assert face["candidates"][0]["individual"] == "Fredy"
    assert face["confidence"] == pytest.approx(expected_confidence, abs=0.05)
    assert sum(map(len, read_gallery(bundle).values())) == 6


def test_first_released_project_keeps_reviews_times_and_images(tmp_path):
    project = shutil.copytree(RELEASED / "v1/project", tmp_path / "project")
    rows = export_tracks(project)
    assert sorted((row["individual"], row["status"], row["place"]) for row in rows) == [
        ("Fredy", "unreviewed", ""),
        ("Fredy", "unreviewed", "Hill"),
        ("Kinshasa", "confirmed", ""),
    ]
    assert rows[-1]["time"] == "2027-01-15T14:00:02+01:00"
    with open_review_client(project) as client:
        for track_id in client.track_ids:
            assert "/crops/8" in client.get_page(f"/tracks/{track_id}")


def test_released_project_exports_same_rows_and_keeps_details(tmp_path):
    """It has each verdict, a person flag, an undo, a merge, a rename and a clock correction."""
    project = shutil.copytree(RELEASED / "0.3.0/project", tmp_path / "project")
    expected_rows = read_csv_rows(RELEASED / "0.3.0/tracks.csv")
    for expected, actual in zip(expected_rows, export_tracks(project), strict=True):
        if not expected["machine_individual"]:
            expected["status"] = "confirmed"  # 0.3.0 called a first name a correction
        assert expected.items() <= actual.items()
    with open_review_client(project) as client:
        page = client.get_page(client.get_individual_url("Kinshasa"))
    assert all(detail in page for detail in ('value="2007"', 'value="Sumatra"'))


def test_released_card_adds_nothing_to_project_that_synced_it(tmp_path):
    project = shutil.copytree(RELEASED / "0.3.0/project", tmp_path / "project")
    (counts,) = run_cli("sync", RELEASED / "0.3.0/card", "--project", project, "--json").json_lines
    assert (counts["new"], counts["known"], counts["failed"]) == (0, 5, 0)
