"""Individuals are matched by id and by face across bundles, cards and teams, not by name."""

import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from apetrap.identity.bundle import read_bundle
from apetrap.identity.individual_ids import derive_individual_id, has_shared_photo
from apetrap_camp.project import edits, history, namesakes
from camp_support import export_column, run_sync
from identity_support import (
    change_project,
    edit_record,
    enrol_crops,
    list_questions,
    list_track_names,
    query_project,
    review_track,
    write_card,
)
from support import ROOT, run_cli


@pytest.fixture(scope="module")
def bundles(tmp_path_factory):
    directory = tmp_path_factory.mktemp("bundles")
    crop_names = {
        "first": "Victor-photo-1",
        "more_photos": "Victor-photo-1 Victor-photo-2",
        "other_photos": "Victor-photo-2",
        "other_ape": "Kinshasa-photo-1",
    }
    return {
        key: enrol_crops(directory / f"{key}.bundle", Victor=names)
        for key, names in crop_names.items()
    }


def remove_ids(track):
    """Return the track as version 1 stored it."""
    return edit_record(track, candidates=[replace(row, id=None) for row in track.record.candidates])


@given(st.sets(st.binary(), min_size=1, max_size=6), st.sets(st.binary(), max_size=5))
def test_id_ignores_photo_order_and_survives_added_photos(photos, added_photos):
    individual_id = derive_individual_id(photos)
    assert individual_id == derive_individual_id(sorted(photos))
    assert has_shared_photo(individual_id, derive_individual_id(photos | added_photos))
    assert not has_shared_photo(individual_id, derive_individual_id([b"another ape's photo"]))


@pytest.mark.parametrize("gives_bundles", [True, False])
@pytest.mark.parametrize("edit_track", [lambda track: track, remove_ids], ids=["v2", "v1"])
def test_different_apes_named_victor_stay_apart(
    bundles, project, tmp_path, gives_bundles, edit_track
):
    for key, sighting in (("first", ("Victor-clip", 0)), ("other_ape", ("Kinshasa-clip", 9000))):
        card = write_card(tmp_path / key, [sighting], bundles[key], edit_track)
        result = run_sync(project, card, *(("--bundle", bundles[key]) if gives_bundles else ()))
    assert export_column(project, "individual") == ["Victor", "Victor (2)"]
    assert "Victor (2) and Victor arrived under one name" in result.stderr
    assert len(set(query_project(project, "SELECT individual FROM gallery"))) == 2 * gives_bundles


def test_answer_removes_question_until_it_is_undone(bundles, card, project):
    for key in ("first", "other_ape"):
        run_sync(project, card, "--bundle", bundles[key])
    (question,) = list_questions(project)
    change_project(project, namesakes.mark_different, question["individual"], question["other"])
    assert list_questions(project) == []
    change_project(project, history.undo_last_action)
    assert list_questions(project) == [question]


def test_card_of_bundle_with_added_photos_has_same_individual(bundles, project, tmp_path):
    # The second face is not Victor's, so only the ids can match the two.
    for key, sighting in (("first", ("Victor-clip", 0)), ("more_photos", ("Fredy-clip", 9000))):
        run_sync(project, write_card(tmp_path / key, [sighting], bundles[key]))
    assert query_project(project, "SELECT name FROM individuals") == ["Victor"]


def test_faces_match_bundles_without_shared_photo_until_separated(bundles, project, tmp_path):
    for key, start_s in (("first", 0), ("other_photos", 9000)):
        run_sync(project, write_card(tmp_path / key, [("Victor-clip", start_s)], bundles[key]))
    assert list_track_names(project) == ["Victor", "Victor"]
    (action_id,) = query_project(project, "SELECT action FROM merges")
    change_project(project, edits.separate_individuals, action_id)
    assert list_track_names(project) == ["Victor", "Victor (2)"]


def test_faceless_candidate_is_separated_once_its_faces_disagree(bundles, project, tmp_path):
    run_sync(project, write_card(tmp_path / "a", [("Victor-clip", 0)], bundles["first"]))
    sightings, bundle_path = [("Fredy-clip", 9000)], bundles["other_ape"]
    card = write_card(
        tmp_path / "b", sightings, bundle_path, lambda track: edit_record(track, individual=None)
    )
    run_sync(project, card)
    assert query_project(project, "SELECT name FROM individuals WHERE id = root") == ["Victor"]
    run_sync(project, write_card(tmp_path / "c", [("Kinshasa-clip", 20_000)], bundle_path))
    assert list_track_names(project) == ["Victor", None, "Victor (2)"]


def test_two_teams_zoes_stay_apart_through_bundles_and_merges(tmp_path):
    ours, theirs = tmp_path / "ours", tmp_path / "theirs"
    for project, sighting in ((ours, ("Fredy-clip", 0)), (theirs, ("Kinshasa-clip", 9000))):
        run_sync(project, write_card(tmp_path / f"{project.name}-card", [sighting]))
        review_track(project, 0, name="Zoe")
        run_cli("enrol", "--project", project, "--out", project.with_suffix(".bundle"))
    run_sync(ours, theirs)
    sightings = [("Kinshasa-photo-1", 20_000)]
    run_sync(ours, write_card(tmp_path / "late", sightings, theirs.with_suffix(".bundle")))
    assert list_track_names(ours) == ["Zoe", "Zoe (2)", "Zoe (2)"]
    run_sync(theirs, ours)
    assert list_track_names(theirs) == ["Zoe (2)", "Zoe", "Zoe"]
    assert len(list_questions(theirs)) == 1


def test_next_bundle_keeps_ids_of_individuals_whose_names_were_swapped(project, tmp_path):
    crop_names = {"A": "Fredy-photo-1", "B": "Victor-photo-1"}
    first = enrol_crops(tmp_path / "first.bundle", **crop_names)
    run_sync(project, write_card(tmp_path / "card", []), "--bundle", first)
    for individual_id, name in ((1, "C"), (2, "A"), (1, "B")):
        change_project(project, edits.edit_individual, individual_id, {"name": name})
    second = enrol_crops(tmp_path / "second.bundle", "--project", project, **crop_names)
    old_ids, new_ids = (read_bundle(path).recogniser.ids for path in (first, second))
    assert new_ids == old_ids[::-1]


def test_version_1_bundle_matches_its_migrated_project(tmp_path):
    released = ROOT / "tests/released/0.3.0"
    project = shutil.copytree(released / "project", tmp_path / "project")
    names = export_column(project, "individual")
    run_sync(project, released / "card", "--bundle", released / "site.bundle")
    assert export_column(project, "individual") == names
    assert list_questions(project) == []
    assert query_project(project, "SELECT count(digest) FROM gallery") == [6]
