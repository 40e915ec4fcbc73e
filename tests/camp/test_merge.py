"""`sync` of another project."""

import pytest

from apetrap_camp.project.catalogue import list_individuals
from apetrap_camp.project.database import open_project
from apetrap_camp.project.deployments import read_deployments
from apetrap_camp.sync import tracks
from camp_support import (
    export_column,
    export_tracks,
    load_deployments,
    open_review_client,
    read_files,
    read_uptime_h,
    run_sync,
)
from identity_support import query_project, review_track
from support import run_cli
from synthetic.cards import Boot, Visit, create_synthetic_card


@pytest.fixture
def source(tmp_path):
    return tmp_path / "source"


@pytest.fixture
def swamp_card(tmp_path):
    boot = Boot("swamp", "bbbb0001")
    return create_synthetic_card(tmp_path / "swamp", boot, [Visit(20_000, None, 0.1)])


def test_merge_imports_reviews_and_marks_conflicts_as_disputed(card, swamp_card, project, source):
    run_sync(project, card)
    run_sync(source, swamp_card, card)
    load_deployments(source, "swamp,Bai,5,-7,2027-03-01,2027-03-09,UTC+1")
    run_cli("clock", "--project", source, "--trap", "swamp", "--shift", "+1h")
    for directory, names in (
        (project, {0: "Fredy", 1: "Taï", 2: "Newcomer"}),
        (source, {0: "fredy", 1: "Victor", 3: "Newcomer"}),
    ):
        with open_review_client(directory) as client:
            for index, name in names.items():
                client.review_track(index, name=name)
    source_files = read_files(source)
    for _ in range(2):
        run_sync(project, source)
    rows = export_tracks(project)
    assert [(row["individual"], row["status"]) for row in rows] == [
        ("Fredy", "confirmed"),
        ("", "disputed"),
        ("Newcomer", "confirmed"),
        ("Newcomer (2)", "confirmed"),
    ]
    assert (rows[3]["place"], rows[3]["time"]) == ("Bai", "2027-03-01T07:33:20+01:00")
    assert read_files(source) == source_files

    with open_review_client(project) as client:
        assert "disputed" in client.get_page("/queue/names")
        client.review_track(1, name="Victor")
        client.post_form(client.get_individual_url("Newcomer (2)") + "/merge", name="Newcomer")
    run_sync(project, source)
    run_sync(source, project)
    assert export_column(project, "individual") == ["Fredy", "Victor", "Newcomer", "Newcomer"]
    assert export_column(source, "status") == export_column(project, "status")
    assert len(set(export_column(source, "individual"))) == 3


def test_merge_adds_deployments_unless_they_overlap_the_targets(card, swamp_card, project, source):
    run_sync(project, card)
    load_deployments(project, "river,Target ford,5,-7,2027-03-01,2027-03-09,UTC")
    load_deployments(
        source,
        "Ridge,Saddle,5,-7,2027-03-01,2027-03-09,UTC",
        "River,Source ford,5,-7,2027-03-05,2027-03-12,UTC",
        "swamp,Bai,5,-7,2027-03-01,2027-03-09,UTC",
    )
    for _ in range(2):
        run_sync(project, source)
    rows = run_cli("deployments", "--project", project, "--json").json_lines
    assert sorted(row["place"] for row in rows) == ["Bai", "Saddle", "Target ford"]
    run_sync(project, swamp_card)
    assert export_column(project, "place") == ["Saddle"] * 3 + ["Bai"]


def test_merge_keeps_targets_deployment_of_shared_trap(card, project, source):
    for directory, place, end in ((project, "Hill", "03-09"), (source, "Saddle", "03-20")):
        run_sync(directory, card)
        load_deployments(directory, f"ridge,{place},5,-7,2027-03-01,2027-{end},UTC")
    run_sync(project, source)
    rows = run_cli("deployments", "--project", project, "--json").json_lines
    assert [row["place"] for row in rows] == ["Hill"]


def test_merge_imports_uptime(card, project, source):
    run_sync(source, card)
    run_sync(project, source)
    assert read_uptime_h(project) == {"ridge": 72}


def test_merge_propagates_undo_and_never_reverts_it(card, project, source):
    run_sync(source, card)
    with open_review_client(source) as client:
        client.review_track(0, name="Victor")
        run_sync(project, source)
        client.undo_last_action()
    run_sync(source, project)
    run_sync(project, source)
    for directory in (project, source):
        assert export_column(directory, "status")[0] == "unreviewed"


def test_merge_takes_latest_edit_of_each_detail(card, project, source, tmp_path):
    # The different cards give Taï a different id in each project.
    run_sync(project, card)
    run_sync(
        source, create_synthetic_card(tmp_path / "b", Boot("b", "b1"), [Visit(1, "Taï")]), card
    )
    for directory, details in (
        (project, {"sex": "female", "birth_year": "", "mother": ""}),
        (source, {"sex": "male", "birth_year": "1990", "mother": "Taï"}),
    ):
        with open_review_client(directory) as client:
            client.post_form(client.get_individual_url("Fredy"), name="Fredy", **details)
    run_sync(project, source)
    with open_review_client(project) as client:
        fredy = list_individuals(client.project)[0]
    assert (fredy["sex"], fredy["birth_year"], fredy["mother_name"]) == ("male", 1990, "Taï")


def test_merge_skips_damaged_track_and_imports_other_reviews(card, project, source):
    run_sync(source, card)
    with open_review_client(source) as client:
        client.post_form("/review", track=client.track_ids, name="Victor")
    (pack,) = source.glob("media/*.zip")
    pack.write_bytes(pack.read_bytes()[:-30_000])
    assert f"{pack}: track 3 is damaged" in run_sync(project, source, exit_code=1).stderr
    assert export_column(project, "individual") == ["Victor"] * 2


def test_interrupted_merge_leaves_no_track_without_its_person_flag(
    card, project, source, monkeypatch
):
    run_sync(source, card)
    review_track(source, 2, "person")
    original_insert = tracks._insert_files

    def insert_first_batch(target, *arguments):
        if target.fetch_one("SELECT 1 FROM tracks"):
            raise KeyboardInterrupt
        return original_insert(target, *arguments)

    monkeypatch.setattr(tracks, "FILES_PER_PACK", 1)
    monkeypatch.setattr(tracks, "_insert_files", insert_first_batch)
    run_sync(project, source, exit_code=1)
    assert query_project(project, "SELECT is_person FROM tracks") == [1]


def test_error_in_target_database_names_target(card, project, source):
    run_sync(source, card)
    load_deployments(project, "river,Ford,5,-7,2027-03-01,2027-03-09,UTC")
    with open_project(project) as target:
        target.execute("DROP TABLE card_traps")
    stderr = run_sync(project, source, exit_code=1).stderr
    assert f"{project / 'project.sqlite'}: no such table" in stderr
    assert str(source) not in stderr


@pytest.mark.parametrize(
    ("latitude", "expected"),
    [(5.85, [("Ridge", 5), ("Ridge (2)", 5.85)]), (5.0002, [("Ridge", 5), ("Ridge", 5)])],
)
def test_places_with_one_name_are_one_only_if_near(project, source, latitude, expected):
    load_deployments(project, "a,Ridge,5,-7,2027-03-01,2027-03-09,UTC")
    load_deployments(source, f"b,ridge,{latitude},-7,2027-03-01,2027-03-09,UTC")
    for target, other in ((project, source), (source, project), (project, source)):
        run_sync(target, other)
    with open_project(project, "ro") as target:
        rows = read_deployments(target).values()
    assert [(row.place.title(), row.latitude) for row in rows] == expected
