"""Naming at camp, from a bundle's photos and from confirmed tracks."""

import numpy as np
import pytest
from msgspec.structs import replace

from apetrap.identity.bundle import read_gallery
from apetrap.identity.embedder import Embedder
from apetrap_camp.identification.background import name_in_background
from apetrap_camp.project import history, individuals, results, reviews
from apetrap_camp.project.database import open_project
from camp_support import export_column, run_sync
from identity_support import (
    change_project,
    edit_record,
    list_track_names,
    query_project,
    review_track,
    write_card,
)
from support import run_cli

NEWCOMER_SIGHTINGS = [("Kinshasa-clip", 0), ("Kinshasa-clip", 9000), ("Fredy-clip", 20_000)]


@pytest.fixture
def survey(project, tmp_path):
    """A project with no bundle."""
    run_sync(project, write_card(tmp_path / "card", NEWCOMER_SIGHTINGS))
    return project


def test_sync_with_bundle_names_tracks_and_keeps_cards_results(bundle, project, tmp_path):
    card = write_card(tmp_path / "card", NEWCOMER_SIGHTINGS[1:])
    run_sync(project, card, "--bundle", bundle)
    assert export_column(project, "individual") == ["", "Fredy"]
    result_ids = query_project(project, "SELECT id FROM results ORDER BY id")
    run_sync(project, card, "--bundle", bundle)
    assert query_project(project, "SELECT id FROM results ORDER BY id") == result_ids
    assert query_project(project, "SELECT name FROM results WHERE origin = 'card'") == ["", ""]


def test_confirmation_names_other_tracks_until_it_is_undone(survey):
    review_track(survey, 0, name="Zoe")
    assert list_track_names(survey) == ["Zoe", "Zoe", None]
    change_project(survey, history.undo_last_action)
    assert list_track_names(survey) == [None] * 3
    assert query_project(survey, "SELECT origin FROM results") == ["card"] * 3
    assert query_project(survey, "SELECT is_listed FROM individuals") == [0]


def test_refits_keep_one_camp_result_and_never_override_reviews(survey):
    review_track(survey, 1, "rejected")
    for name in ("Zoe", "Bea", "Ana"):
        review_track(survey, 0, name=name)
    assert list_track_names(survey) == ["Ana", None, None]
    query = "SELECT count(*) FROM results WHERE origin = 'camp' GROUP BY track"
    assert query_project(survey, query) == [1]


def test_result_for_track_that_was_reviewed_meanwhile_is_discarded(survey):
    review_track(survey, 0, name="Zoe")
    (track_id,) = query_project(survey, "SELECT track FROM reviews")
    with open_project(survey) as project:
        results.replace_camp_results(project, {track_id: results.CampResult(1, [1], [0.9])})
        assert len(results.list_results(project, track_id)) == 1


def test_track_in_view_with_confirmed_track_does_not_get_its_name(project, tmp_path):
    sightings = [("Kinshasa-clip", start_s) for start_s in (0, 2, 9000)]
    run_sync(project, write_card(tmp_path / "card", sightings))
    review_track(project, 0, name="Zoe")
    assert list_track_names(project) == ["Zoe", None, "Zoe"]


def test_project_without_bundle_keeps_cards_names(bundle, project, tmp_path):
    sightings = [("Fredy-clip", 0), ("Victor-clip", 9000), ("Sumatra-clip", 20_000)]
    run_sync(project, write_card(tmp_path / "card", sightings, bundle))
    review_track(project, 0, name="Fredy")
    assert list_track_names(project) == ["Fredy", "Victor", "Sumatra"]
    assert query_project(project, "SELECT origin FROM results") == ["card"] * 3


def test_track_of_another_embedder_is_embedded_again_once(bundle, project, tmp_path, monkeypatch):
    def change_embedder(track):
        return replace(edit_record(track, embedder_id="other"), embeddings=np.ones((1, 8)))

    card = write_card(tmp_path / "card", [("Fredy-clip", 0)], None, change_embedder)
    run_sync(project, card, "--bundle", bundle)
    assert list_track_names(project) == ["Fredy"]
    monkeypatch.delattr(Embedder, "embed")
    run_sync(project, card, "--bundle", bundle)


def test_background_namer_applies_last_request_before_exit(survey, monkeypatch):
    monkeypatch.setattr("apetrap_camp.identification.background._EXIT_TIMEOUT_S", 300)
    with open_project(survey) as project, name_in_background(survey) as namer:
        track_id = project.fetch_scalar("SELECT id FROM tracks ORDER BY time_s")
        with project.transaction():
            root_id = individuals.add_individual(project, "Zoe", False)
            reviews.add_review(project, "named", {track_id: root_id}, {})
        namer.request_refresh()
    assert list_track_names(survey) == ["Zoe", "Zoe", None]


@pytest.mark.parametrize("records_track", [True, False], ids=["v2", "v1"])
def test_flagged_tracks_crops_leave_gallery(survey, tmp_path, records_track):
    review_track(survey, 0, name="Zoe")
    run_cli("enrol", "--project", survey, "--out", bundle_path := tmp_path / "next.bundle")
    ((face,),) = read_gallery(bundle_path).values()
    with open_project(survey) as project:
        track_uid = face.track_id if records_track else None
        project.insert_row("gallery", individual=1, jpeg=face.jpeg, track_uid=track_uid)
    review_track(survey, 0, "person")
    assert query_project(survey, "SELECT jpeg FROM gallery") == []
    assert list_track_names(survey) == ["Zoe", None, None]


def test_enrol_reports_mislabelled_track_once(photos, project, tmp_path):
    def repeat_crop(track):
        track = edit_record(track, crops=track.record.crops * 2)
        return replace(track, crop_jpegs=track.crop_jpegs * 2)

    run_sync(project, write_card(tmp_path / "card", [("Victor-clip", 0)], None, repeat_crop))
    review_track(project, 0, name="Fredy")
    result = run_cli("enrol", photos, "--project", project, "--out", tmp_path / "next.bundle")
    assert result.stderr.count("Check the label: track 1 is labelled Fredy") == 1
