"""The deployment sheet, clock corrections, and the times of clips."""

import os
from datetime import date, datetime

import av
import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from apetrap_camp.deployments.parsing import infer_date_order, parse_datetime
from apetrap_camp.deployments.readings import format_shift, parse_shift_s
from camp_support import DEPLOYMENT_HEADER, export_column, export_tracks, load_deployments, run_sync
from support import run_cli
from synthetic.cards import DEFAULT_WALL_START_S, Boot, Visit, create_synthetic_card

EXPECTED = {
    "trap": "ridge",
    "place": "Taï Nord",
    "latitude": 5.85,
    "longitude": -7.35,
    "start": "2027-03-01 00:00:00",
    "end": "2027-03-14 23:59:59",
    "time_zone": "Africa/Abidjan",
    "camera_time_zone": None,
    "camera_follows_dst": False,
    "session": None,
    "outages": None,
}
ROW = "ridge,Taï Nord,5.85,-7.35,2027-03-01,2027-03-14,Africa/Abidjan"


@pytest.mark.parametrize(
    ("header", "row"),
    [
        (
            "Season 1;;\n\nCamera ID;Site;Lat (°);Long.;Start date;End date;TimeZone",
            "ridge;Taï Nord;5,85;-7,35;01.03.2027;14.03.27;africa/abidjan\n;;;;;;",
        ),
        (None, "ridge,Taï Nord,5°51'N,7 21 00 W,3/1/2027,3/14/2027,Africa/Abidjan"),
        (None, "ridge, Taï  Nord,N5.85,\N{MINUS SIGN}7.35,1 Mar 2027,14-March-2027,Africa/Abidjan"),
        (None, "ridge,Taï Nord,+5.85,7.35W,2027-03-01T01:00+01:00,46460,Africa/Abidjan"),
    ],
)
def test_deployments_normalises_sheet_variants(project, header, row):
    assert load_deployments(project, row, header=header or DEPLOYMENT_HEADER).json_lines == [
        EXPECTED
    ]


def test_deployments_reads_excel_and_round_trips_csv(project, tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active.append(list(EXPECTED)[:7])
    workbook.active.append(
        ["ridge", "Taï Nord", 5.85, -7.35, date(2027, 3, 1), date(2027, 3, 14), "Africa/Abidjan"]
    )
    workbook.save(tmp_path / "sheet.xlsx")
    run_sync(project, create_synthetic_card(tmp_path / "card", Boot("swamp", "b1"), []))
    options = ("--project", project, "--json")
    result = run_cli(
        "deployments", tmp_path / "sheet.xlsx", *options, "--out", tmp_path / "edit.csv"
    )
    assert "swamp,," in (tmp_path / "edit.csv").read_text("utf-8")
    assert (
        result.json_lines
        == run_cli("deployments", tmp_path / "edit.csv", *options).json_lines
        == [EXPECTED]
    )


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        (
            [ROW.replace("2027-03-01", "01/03/2027")],
            "row 2: start '01/03/2027': day and month are ambiguous",
        ),
        ([ROW.replace("2027-03-01", "March 2027")], "needs a day"),
        ([ROW.replace("03-14", "02-14")], "is not after start"),
        ([ROW.replace("5.85", "647000")], "latitude '647000': not degrees"),
        ([ROW.replace("5.85", "5.85 W")], "latitude"),
        ([ROW.replace("Africa/Abidjan", "WAT")], "not a time zone"),
        ([ROW.replace("Taï Nord", "NA")], "read it as missing"),
        ([ROW.replace("Taï Nord", "=A1")], "formula"),
        ([ROW, ROW.replace("Nord", "Sud").replace("03-01", "03-14")], "give the times too"),
        ([ROW, ROW.replace("ridge", "swamp").replace("5.85", "5.9")], "different positions"),
    ],
)
def test_deployments_rejects_invalid_sheet_without_changes(project, rows, cause):
    load_deployments(project, ROW)
    assert cause in load_deployments(project, *rows, exit_code=1).stderr
    assert run_cli("deployments", "--project", project, "--json").json_lines == [EXPECTED]


@given(st.datetimes(datetime(2000, 1, 1), datetime(2060, 1, 1)), st.sampled_from(["dmy", "mdy"]))
def test_parse_datetime_respects_date_order(time, order):
    text = time.strftime({"dmy": "%d/%m/%Y %H:%M", "mdy": "%m/%d/%y %I:%M %p"}[order])
    assert parse_datetime(text, order) == time.replace(second=0, microsecond=0)
    assert infer_date_order([text]) in (order, None)


@given(st.integers(-(10**9), 10**9))
def test_parse_shift_inverts_format_shift(shift_s):
    assert parse_shift_s(format_shift(shift_s)) == shift_s


def test_track_times_follow_each_deployments_time_zone(project, tmp_path):
    visits = [Visit(day * 86400 + 43200, "Fredy") for day in (0, 30, 40)]
    run_sync(project, create_synthetic_card(tmp_path / "card", Boot("ridge", "a1"), visits))
    load_deployments(
        project,
        "ridge,Zoo,51.3,12.4,2027-03-01,2027-04-05 10:00,Europe/Berlin",
        "ridge,Kibale,0.5,30.4,2027-04-06,,UTC+3",
    )
    assert [(row["place"], row["time"][5:]) for row in export_tracks(project)] == [
        ("Zoo", "03-01T13:00:00+01:00"),
        ("Zoo", "03-31T14:00:00+02:00"),
        ("Kibale", "04-10T15:00:00+03:00"),
    ]


def test_clock_correction_affects_one_boot_and_is_reversible(project, tmp_path):
    for run, boot in enumerate(("a1", "b2"), 1):
        create_synthetic_card(
            tmp_path / "card", Boot("ridge", boot, run, run * 100, False), [Visit(60, "Fredy")]
        )
    run_sync(project, tmp_path / "card")
    raw_rows = export_tracks(project)

    def run_clock(*options, exit_code=0):
        return run_cli(
            "clock",
            "--project",
            project,
            "--trap",
            "ridge",
            "--json",
            *options,
            exit_code=exit_code,
        )

    assert "select one with --boot" in run_clock("--shift", "+1h", exit_code=1).stderr
    for _ in range(2):
        run_clock("--boot", "b2", "--showed", "1970-01-01T00:03:20", "2027-03-01T08:00")
    first_row, second_row = export_tracks(project)
    assert first_row == raw_rows[0]
    assert (second_row["time"], second_row["time_source"]) == (
        "2027-03-01T08:01:00+00:00",
        "corrected",
    )
    assert second_row["raw_time"] == raw_rows[1]["time"] == "1970-01-01T00:04:20+00:00"
    assert [line["shift"] for line in run_clock("--undo").json_lines] == ["", ""]
    assert export_tracks(project) == raw_rows


def test_trusted_clock_reading_dates_earlier_tracks_of_boot(project, tmp_path):
    card = create_synthetic_card(
        tmp_path / "card", Boot("ridge", "a1", 1, 0, False), [Visit(60, "Fredy")]
    )
    run_sync(project, card)
    create_synthetic_card(card, Boot("ridge", "a1", 2), [])
    run_sync(project, card)
    assert export_column(project, "time") == ["2027-03-01T00:01:00+00:00"]


def test_clip_time_uses_metadata_or_else_file_date(project, tmp_path, fredy_clip, bundle):
    for camera, tags in (("north", {"creation_time": "2027-03-02T09:30:00Z"}), ("south", {})):
        (path := tmp_path / "clips" / camera / "DCIM/IMG_0001.MP4").parent.mkdir(parents=True)
        with av.open(fredy_clip) as source, av.open(path, "w", "mp4") as output:
            output.metadata.update(tags)
            stream = output.add_stream_from_template(source.streams.video[0])
            for packet in filter(lambda packet: packet.size, source.demux()):
                packet.stream = stream
                output.mux(packet)
        os.utime(path, (DEFAULT_WALL_START_S + 4.5 * 86400,) * 2)
    run_cli("run", tmp_path / "clips", "--bundle", bundle, "--card", tmp_path / "card")
    run_sync(project, tmp_path / "card")
    assert export_column(project, "time_source") == ["metadata", "file_date"]
    assert export_column(project, "time")[0] == "2027-03-02T09:30:00"

    rows = [f"{name},{name},5,-7,2027-03-01,2027-03-09,UTC+3," for name in ("North", "South")]
    header = DEPLOYMENT_HEADER + ",camera_time_zone"
    load_deployments(project, *rows, header=header)
    assert export_column(project, "place") == ["North", "South"]
    assert export_column(project, "time")[0] == "2027-03-02T09:30:00+03:00"
    load_deployments(project, rows[0] + "UTC", header=header)
    assert export_column(project, "time")[0] == "2027-03-02T12:30:00+03:00"
