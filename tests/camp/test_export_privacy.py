"""Default exports reveal no position, path or person."""

import re
from datetime import datetime, timedelta

import numpy as np
import pyproj
import pytest
from msgspec.structs import replace

from apetrap.imaging import encode_jpeg
from apetrap.sources.images import read_image
from apetrap.storage.record import CropRecord
from apetrap_camp.formats import FORMATS
from apetrap_camp.project.annotations import set_track_note
from camp_support import export_project, export_tracks, load_deployments, read_csv_rows, run_sync
from census_support import (
    Clip,
    create_clip_card,
    create_report,
    edit_project,
    read_export_text,
    review_track,
)
from synthetic.cards import Visit

NOON, FREDY = datetime(2027, 3, 1, 12), (Visit(0, "Fredy"),)
PERIOD = "2027-03-01,2027-03-03,UTC"
CONTEXT_WIDTH_PX = 400


def deploy_grid(project, latitude, longitude, *first_rows):
    """Return the positions of 40 places, about 1 km apart."""
    positions = {
        f"P{index}": (latitude + 0.009 * (index // 8), longitude + 0.009 * (index % 8))
        for index in range(40)
    }
    rows = [f"{name},{name},{y:.4f},{x:.4f},{PERIOD}" for name, (y, x) in positions.items()]
    load_deployments(project, *first_rows, *rows)
    return positions


def read_positions(project):
    rows = read_csv_rows(export_project(project, "camtrap-dp") / "deployments.csv")
    columns = "latitude", "longitude", "coordinateUncertainty"
    return {tuple(float(row[column]) for column in columns) for row in rows}


def read_media(project, *options):
    directory = export_project(project, "camtrap-dp", *options)
    return [
        read_image(directory / row["filePath"]) for row in read_csv_rows(directory / "media.csv")
    ]


def test_exports_are_identical_wherever_study_area_lies_in_its_degree(project, tmp_path):
    """So no combination of them narrows its position."""
    card = create_clip_card(tmp_path / "card", "P7", [Clip("P7/1.mp4", NOON, FREDY)])
    run_sync(project, card.directory)
    exports = []
    for corner in ((5.5012, -7.4987), (6.4911, -6.5133)):
        positions = deploy_grid(project, *corner)
        exports.append([read_export_text(export_project(project, name)) for name in FORMATS])
        ((latitude, longitude, uncertainty_m),) = read_positions(project)
        for true_latitude, true_longitude in positions.values():
            ends = longitude, latitude, true_longitude, true_latitude
            assert pyproj.Geod(ellps="WGS84").inv(*ends)[2] < uncertainty_m <= 90_000
    assert exports[0] == exports[1]


def test_later_season_across_degree_line_keeps_public_position(project):
    deploy_grid(project, 5.49, -7.3)
    first_positions = read_positions(project)
    deploy_grid(project, 5.49, -7.3, "N,North,5.52,-7.3,2028-03-01,2028-03-03,UTC")
    assert read_positions(project) == first_positions == {(5, -7, 90_000)}


@pytest.mark.parametrize(
    "directory", ["/home/alice/5.8312N 7.3421W/CAM1", r"C:\Users\alice\5.8312N_7.3421W"]
)
def test_outputs_omit_directories_and_coordinates_in_names(project, tmp_path, directory):
    """Version 1 cards name a trap after its directory's whole path."""
    clips = [Clip(f"{directory}/5,8312 -7,3421.mp4", NOON, FREDY), Clip(f"{directory}/2.mp4", NOON)]
    run_sync(project, create_clip_card(tmp_path / "card", None, clips).directory)
    label = export_tracks(project, "--exact-coordinates")[0]["trap"]
    assert "alice" in label
    load_deployments(project, f"{label},Hill,5.8312,-7.3421,{PERIOD}")
    with edit_project(project) as (database, track_ids):
        set_track_note(database, track_ids[0], "=nest at 5°49'52\"N or 5.8312")
    texts = [read_export_text(export_project(project, name)) for name in FORMATS]
    for text in (*texts, re.sub('"data:.*?"', "", create_report(project))):
        assert not re.search(r"alice|[.,]8312|[.,]3421|49'52", text)
    assert export_tracks(project)[0]["note"] == "'=nest at #N or #"


@pytest.mark.parametrize("has_context", [True, False])
def test_exports_cover_information_bar(project, tmp_path, has_context):
    """The frame has white bars, of 12% of its height. The crop is of its bottom 90 rows."""
    frame = np.full((360, 640, 3), 100, np.uint8)
    frame[:43] = frame[-43:] = 255

    def replace_images(track):
        record = replace(track.record, crops=[CropRecord(0, (200, 270, 90, 90), None, 0.5)])
        context_jpeg = encode_jpeg(frame, 90) if has_context else None
        crop_jpegs = [encode_jpeg(frame[270:, 200:290], 90)]
        return replace(track, record=record, context_jpeg=context_jpeg, crop_jpegs=crop_jpegs)

    card = create_clip_card(tmp_path / "card", "A", [Clip("1.mp4", NOON, FREDY)], replace_images)
    run_sync(project, card.directory)
    load_deployments(project, f"A,Hill,5.8,-7.3,{PERIOD}")
    for name in ("camtrap-dp", "timelapse", "wildbook", "camtrapr"):
        export_project(project, name)
    images = list(map(read_image, tmp_path.glob("project-*/**/*.jpg")))
    assert len(images) == 4
    for image in images:
        assert image.max() < 130
        assert image[len(image) // 4, 40, 0] == pytest.approx(100, abs=5)
    assert read_media(project, "--whole-frames")[0].max() > 250


def test_person_guard_spans_clips_and_cameras_at_one_place(project, tmp_path):
    def create_card(trap, *offsets_s):
        clips = [
            Clip(f"{trap}/{time_s}.mp4", NOON + timedelta(0, time_s), FREDY) for time_s in offsets_s
        ]
        return create_clip_card(tmp_path / trap, trap, clips).directory

    run_sync(project, create_card("A", 0, 10, 600), create_card("B", 20), create_card("C", 30))
    rows = (f"{trap},{place},5.8,-7.3,{PERIOD}" for trap, place in ("AX", "BX", "CY"))
    load_deployments(project, *rows)
    with edit_project(project) as (database, track_ids):
        review_track(database, track_ids[0], "person")
    # In order of event: A at 10 s, B at 20 s, A at 600 s, then C.
    is_whole_frame = [image.shape[1] == CONTEXT_WIDTH_PX for image in read_media(project)]
    assert is_whole_frame == [False, False, True, True]


def test_person_guard_covers_undated_clips_and_body_crops(project, tmp_path):
    clips = [
        Clip("A/1.mp4", None, FREDY),
        Clip("A/2.mp4", NOON, FREDY),
        Clip("A/3.mp4", NOON + timedelta(1), (Visit(0, None),), "ape"),
    ]
    run_sync(project, create_clip_card(tmp_path / "card", "A", clips).directory)
    load_deployments(project, f"A,Hill,5.8,-7.3,{PERIOD}")
    with edit_project(project) as (database, track_ids):
        review_track(database, track_ids[0], "person")
    face, body = read_media(project)
    assert face.shape[1] < CONTEXT_WIDTH_PX
    assert (face.any(), body.any()) == (True, False)
