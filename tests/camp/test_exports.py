"""`export` and `report`, against the formats' own validators and documented rules."""

import math
import re
from datetime import datetime, timedelta
from itertools import accumulate
from types import SimpleNamespace
from unittest.mock import patch

import pytest
from hypothesis import given
from hypothesis import strategies as st

from apetrap.sources.images import read_image
from apetrap.storage.record import FileRecord
from apetrap_camp.census.events import split_at_gaps
from apetrap_camp.formats import FORMATS
from camp_support import (
    export_column,
    export_project,
    export_tracks,
    load_deployments,
    open_review_client,
    read_csv_rows,
)
from census_support import (
    Clip,
    create_clip_card,
    read_export_text,
    read_secr_table,
    read_workbook_rows,
)
from format_validators import validate_camtrap_dp, validate_timelapse
from support import run_cli
from synthetic.cards import Boot, Visit, create_synthetic_card

DAY_S, HOUR_S = 86400, 3600
MARKUP_NAME = "<b>Zoé #1"


@pytest.fixture
def project(tmp_path):
    """The ridge trap's camera fails for all of its second day."""
    visits = [
        Visit(8 * HOUR_S, "Fredy"),
        Visit(8 * HOUR_S + 1200, "=Zoe", party_size=4),
        Visit(8 * HOUR_S + 2400, "Fredy"),
        Visit(8 * HOUR_S + 2410, None, 0.3),
        Visit(2 * DAY_S + 9 * HOUR_S, "Fredy"),
    ]
    state_changes = [
        (0, "watching"),
        (DAY_S, "camera_fault"),
        (2 * DAY_S, "watching"),
        (2.5 * DAY_S, "stopped"),
    ]
    create_synthetic_card(tmp_path / "cards/a", Boot("ridge", "a1"), visits, state_changes, 5)
    create_synthetic_card(
        tmp_path / "cards/b", Boot("swamp", "b1"), [Visit(DAY_S + 17 * HOUR_S, MARKUP_NAME)]
    )
    run_cli("sync", tmp_path / "cards", "--project", tmp_path / "project")
    load_deployments(
        tmp_path / "project",
        "ridge,North_ridge 1,5.83127,-7.34219,2027-03-01,2027-03-03,Africa/Abidjan",
        "swamp,Bai,5.84127,-7.34219,2027-03-01,2027-03-03,Africa/Abidjan",
    )
    return tmp_path / "project"


def test_events_follow_interval_and_count_faceless_bodies(project):
    rows = export_tracks(project)
    assert [row["min_party_size"] for row in rows] == ["4"] * 4 + ["1", "1"]
    assert len({row["event"] for row in rows}) == 3
    assert len(set(export_column(project, "event", "--interval-min", "10"))) == 5
    assert rows[1]["individual"] == "'=Zoe"


@given(st.lists(st.tuples(st.integers(0, 999), st.integers(0, 80), st.booleans()), max_size=20))
def test_split_at_gaps_splits_exactly_at_gaps_over_interval(spans):
    tracks = [
        SimpleNamespace(time_s=start_s, end_time_s=start_s + duration_s, key=key)
        for start_s, duration_s, key in sorted(spans)
    ]
    groups = split_at_gaps(tracks, lambda track: track.key, 50)
    assert sum(map(len, groups)) == len(tracks)
    for group in groups:
        ends_s = list(accumulate((track.end_time_s for track in group), max))
        assert all(
            track.time_s - end_s <= 50 for track, end_s in zip(group[1:], ends_s, strict=False)
        )
        for first_track, *_ in groups:
            if first_track.key == group[0].key and first_track.time_s > group[0].time_s:
                assert first_track.time_s - ends_s[-1] > 50


def test_camtrap_dp_passes_official_schemas(project, data):
    directory = export_project(project, "camtrap-dp")
    descriptor = validate_camtrap_dp(directory, data / "camtrap-dp")
    assert all(
        read_image(directory / row["filePath"]).shape == (225, 400, 3)
        for row in read_csv_rows(directory / "media.csv")
    )
    observations = read_csv_rows(directory / "observations.csv")
    assert [float(observations[0][side]) for side in ("bboxX", "bboxHeight")] == [
        200 / 640,
        90 / 360,
    ]
    event_rows = [row for row in observations if row["observationLevel"] == "event"][:3]
    assert [(row["individualID"], row["count"]) for row in event_rows] == [
        ("Fredy", "1"),
        ("'=Zoe", "1"),
        ("", "2"),
    ]
    assert descriptor["coordinatePrecision"] == 1


def test_timelapse_passes_megadetector_validator(project):
    content = validate_timelapse(export_project(project, "timelapse"), check_images=True)
    category_id, score = content["images"][1]["detections"][0]["classifications"][0]
    assert (content["classification_categories"][category_id], score) == ("=Zoe", 0.9)


def test_wildbook_approves_only_reviewed_encounters(project):
    with open_review_client(project) as client:
        client.review_track(0, name="Fredy")
    batch = export_project(project, "wildbook") / "batch-001"
    rows = read_workbook_rows(batch / "encounters.xlsx")
    assert [row["Encounter.state"] for row in rows] == ["approved"] + ["unapproved"] * 4
    empty_columns = [column for column in rows[0] if not any(row[column] for row in rows)]
    assert empty_columns == ["Encounter.locationID"]
    assert [row["MarkedIndividual.individualID"] for row in rows[1::2]] == ["=Zoe", MARKUP_NAME]
    required = ("genus", "specificEpithet", "year", "decimalLatitude")
    assert [rows[0][f"Encounter.{name}"] for name in required] == [
        "Pan",
        "troglodytes",
        "2027",
        "6.0",
    ]
    image_names = [
        row[column] for row in rows for column in row if "mediaAsset" in column and row[column]
    ]
    assert sorted(image_names) == sorted(path.name for path in batch.glob("photos/*"))
    assert all(re.fullmatch("[A-Za-z0-9. ]+", name) for name in image_names)


def test_secr_preserves_distances_and_uses_logged_uptime(project):
    directory = export_project(project, "secr")
    assert read_secr_table(directory / "captures.txt") == [
        ["survey", "bZoe1", "2", "Bai", "NA", "NA"],
        ["survey", "Zoe", "1", "Northridge1", "NA", "NA"],
        ["survey", "Fredy", "1", "Northridge1", "NA", "NA"],
        ["survey", "Fredy", "3", "Northridge1", "NA", "NA"],
    ]
    # A hundredth of a degree of latitude is 1,105.9 m there.
    assert read_secr_table(directory / "traps.txt") == [
        ["Northridge1", "0", "0", "1", "0", "1"],
        ["Bai", "0", "1106", "1", "1", "1"],
    ]
    assert [*read_csv_rows(directory / "effort_hours.csv")[1].values()] == [
        "Northridge1",
        "24.0",
        "0.0",
        "12.0",
    ]
    assert read_csv_rows(directory / "dropped_unknown.csv")[0]["share_dropped_unknown"] == "0.5"
    export_project(project, "secr", "--exact-coordinates", "--occasion-days", "2")
    first_row, second_row = (
        [float(value) for value in row[1:]] for row in read_secr_table(directory / "traps.txt")
    )
    assert math.dist(first_row[:2], second_row[:2]) == pytest.approx(1106, abs=2)
    assert (len(first_row), round(first_row[1], -4)) == (4, 640_000)


def test_camtrapr_lists_independent_records(project):
    rows = read_csv_rows(export_project(project, "camtrapr") / "recordTableIndividual.csv")
    fredy_records = [
        (row["DateTimeOriginal"], row["delta.time.mins"])
        for row in rows
        if row["Individual"] == "Fredy"
    ]
    assert fredy_records == [
        ("2027-03-01 08:00:00", "0"),
        ("2027-03-01 08:40:00", "40"),
        ("2027-03-03 09:00:00", "2900"),
    ]


@pytest.mark.parametrize("format_name", [name for name in FORMATS if name != "files"])
def test_export_omits_person_tracks_and_exact_coordinates(project, format_name):
    def export_text(*options):
        return read_export_text(export_project(project, format_name, *options))

    assert not re.search(r"5\.83|7\.34|6[48]\d{4}", export_text().replace(":", " "))
    assert re.search(r"\bZoe", export_text())
    with open_review_client(project) as client:
        client.review_track(1, "person")
        client.review_track(0, name="Sumatra")
    assert not re.search(r"\bZoe|30000", export_text())
    assert "Sumatra" in (reviewed := export_text("--reviewed-only"))
    assert not re.search("bZoe|Zo\\S+ #1", reviewed)


def test_export_uses_crop_for_track_near_person(project):
    with open_review_client(project) as client:
        client.review_track(2, "person")
    directory = export_project(project, "camtrap-dp")
    widths = [
        read_image(directory / row["filePath"]).shape[1]
        for row in read_csv_rows(directory / "media.csv")
    ]
    assert [width == 400 for width in widths] == [True, True, False, True, True]


def test_export_overwrites_only_exported_files(project):
    (directory := export_project(project, "secr")).joinpath("model.R").write_text("user file")
    export_project(project, "secr")
    assert (directory / "model.R").read_text() == "user file"
    (directory / "traps.txt").write_text("edited")
    export_project(project, "secr", exit_code=1)
    options = ("export", "--project", project, "--format", "csv", "--out")
    assert (
        "belongs to the project"
        in run_cli(*options, project / "project.sqlite", exit_code=1).stderr
    )


def test_report_is_self_contained_and_escapes_names(project):
    run_cli("report", "--project", project)
    page = (project / "report.html").read_text("utf-8")
    assert "3 individuals in 3 events" in page
    assert "&lt;b&gt;Zoé #1" in page
    assert "<td>=Zoe<td>Fredy<td>1<td>0.50" in page
    assert re.search(r"<td>36\.0\s+<td>2, of 36\.0 h\s+<td>5<td>5 \(50\.0%\)", page)
    assert not re.search(r'(src|href)="(?!data:)|5\.83', page)


@pytest.mark.parametrize("format_name", FORMATS)
def test_export_accepts_empty_selection_but_may_need_deployments(project, tmp_path, format_name):
    assert "Fredy" not in read_export_text(export_project(project, format_name, "--reviewed-only"))
    run_cli("sync", tmp_path / "cards", "--project", tmp_path / "undeployed")
    export_project(
        tmp_path / "undeployed",
        format_name,
        exit_code=int(format_name in ("camtrap-dp", "wildbook", "secr", "camtrapr")),
    )


def test_every_file_is_accounted_for_and_blank_media_are_exported(tmp_path, data):
    noon, project = datetime(2027, 3, 1, 12), tmp_path / "project"
    clips = [
        Clip("/home/al/DCIM/100EK113/1.mp4", noon, (Visit(0, "Fredy"),)),
        Clip("/home/al/DCIM/101EK113/1.mp4", noon + timedelta(1)),
        Clip("/home/al/DCIM/101EK113/1.mp4", noon + timedelta(2)),
    ]
    card = create_clip_card(tmp_path / "card", "A", clips)
    reason = "a copy of /home/al/my clips/1.mp4"
    card.write_sourceless_files(
        [FileRecord(path="/home/al/2.mp4", status="done_before", reason=reason)]
    )
    run_cli("sync", card.directory, "--project", project)
    load_deployments(project, "A,Hill,5.8,-7.3,2027-03-01,,UTC")
    rows = read_csv_rows(export_project(project, "files"))
    columns = "file", "place", "status", "reason", "tracks", "blank"
    assert [[row[column] for column in columns] for row in rows] == [
        ["2.mp4", "", "done_before", "a copy of 1.mp4", "0", "false"],
        ["A/100EK113/1.mp4", "Hill", "processed", "", "1", "false"],
        *[["A/101EK113/1.mp4", "Hill", "processed", "", "0", "true"]] * 2,
    ]
    validate_camtrap_dp(directory := export_project(project, "camtrap-dp"), data / "camtrap-dp")
    blanks = [row for row in read_csv_rows(directory / "observations.csv") if not row["count"]]
    assert [(row["observationType"], row["eventEnd"]) for row in blanks] == [
        ("blank", f"2027-03-0{day}T12:00:10+00:00") for day in (2, 3)
    ]
    images = validate_timelapse(export_project(project, "timelapse"), check_images=False)["images"]
    assert [len(image["detections"]) for image in images] == [1, 0, 0]
    assert images[1]["file"] == "originals/A/101EK113/1.mp4" != images[2]["file"]


def test_wildbook_batches_have_at_most_200_photos_and_text_cells(tmp_path):
    """Each encounter has three photos."""
    visits = [Visit(HOUR_S * (index // 3) + index % 3, "007") for index in range(204)]
    with patch("os.fsync"):
        card = create_synthetic_card(tmp_path / "card", Boot("a", "a"), visits)
    run_cli("sync", card, "--project", project := tmp_path / "project")
    load_deployments(project, "a,3-2,5.8,-7.3,2027-03-01,,UTC")
    batches = sorted(export_project(project, "wildbook", "--location-id", "Taï").glob("batch-*"))
    assert [len(list(batch.glob("photos/*"))) for batch in batches] == [198, 6]
    row = read_workbook_rows(batches[1] / "encounters.xlsx")[0]
    columns = "MarkedIndividual.individualID", "Encounter.verbatimLocality", "Encounter.locationID"
    assert [row[column] for column in columns] == ["007", "3-2", "Taï"]
