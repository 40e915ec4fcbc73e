"""Deployment sheets as field teams and other tools write them."""

from datetime import date, datetime

import openpyxl
import pytest
from openpyxl.styles import Font

from apetrap_camp.deployments.parsing import infer_date_order, parse_datetime
from apetrap_camp.deployments.rows import format_deployment, parse_deployment
from apetrap_camp.project.deployments import Deployment
from camp_support import DEPLOYMENT_HEADER, export_column, load_deployments, run_sync
from support import run_cli
from synthetic.cards import DEFAULT_WALL_START_S

DATES = "2027-03-01,2027-03-20"
ROW = f"ridge,Hill,5,-7,{DATES},UTC"
TIMES = {"start": "2027-03-01 16:30:00", "end": "2027-03-20 09:10:00"}
SOUTH_WEST = {"latitude": -2.25, "longitude": -7.5}


def load_file(project, path, *options, exit_code=0):
    arguments = path, "--project", project, "--json", *options
    return run_cli("deployments", *arguments, exit_code=exit_code)


@pytest.mark.parametrize(
    ("header", "row", "expected"),
    [
        ("trap,place,Lat (°S),Long_W,start,end,tz", f"a,b,2.25,7.5,{DATES},UTC", SOUTH_WEST),
        ("trap,place,Lat (N),Long (E/W),start,end,tz", f"a,b,-2.25,7.5W,{DATES},UTC", SOUTH_WEST),
        ("trap,place,lat,N/S,lon,E/W,start,end,tz", f"a,b,2.25,S,7.5,west,{DATES},UTC", SOUTH_WEST),
        (
            "Camera,Station,Lat,Long,Setup_date,Setup_time,Date retrieved,Time retrieved,tz",
            "a,b,5,-7,2027-03-01,4:30 PM,2027-03-20,09h10,UTC",
            TIMES,
        ),
        (DEPLOYMENT_HEADER, "a,b,5,-7,2027:03:01 16:30:00,2027:03:20 09:10:00,UTC", TIMES),
        (
            "trap,place,lat,lon,start (UTC),end (UTC),tz",
            "a,b,5,-7,2027-03-01 13:30,2027-03-20 06:10,Africa/Kampala",
            TIMES,
        ),
        (
            "trap,place,lat,lon,start (yy-mm-dd),end,tz",
            "a,b,5,-7,27-03-01 16:30,27-03-20 09:10,UTC",
            TIMES,
        ),
        (
            "deploymentID,locationID,locationName,latitude,longitude,deploymentStart,"
            "deploymentEnd,cameraID",
            "d1,l1,Hill,5,-7,2027-03-01T16:30:00+03:00,2027-03-20T06:10:00Z,CAM7",
            TIMES | {"trap": "CAM7", "place": "Hill", "time_zone": "UTC+03:00"},
        ),
        (
            "deployment_id,placename,longitude,latitude,start_date,end_date,camera_id,camera_name,tz",
            f"d1,Hill,-7,5,{DATES},2001,CAM7,UTC",
            {"trap": "CAM7", "latitude": 5},
        ),
        (
            f"{DEPLOYMENT_HEADER},camera timezone,Season",
            f"{ROW},UTC+1,dry",
            {"camera_time_zone": "UTC+01:00", "session": "dry"},
        ),
    ],
)
def test_sheet_form_is_read(project, header, row, expected):
    (deployment,) = load_deployments(project, row, header=header).json_lines
    assert expected.items() <= deployment.items()


@pytest.mark.parametrize(
    ("header", "row", "cause"),
    [
        (DEPLOYMENT_HEADER, "a,b,5,-7,27-03-01,27-03-20,UTC", "two-digit year is ambiguous"),
        (DEPLOYMENT_HEADER, "a,b,5,-7,2027-03-01 08:00 WAT,,UTC", "not a date"),
        (f"{DEPLOYMENT_HEADER},setup", f"{ROW},2027-03-02", "'start' and 'setup' mean the same"),
        (f"{DEPLOYMENT_HEADER},N/S", f"a,b,5 N,-7,{DATES},UTC,S", "latitude '5 N S'"),
        (f"{DEPLOYMENT_HEADER},Problem1_from", f"{ROW},2027-03-02", "needs both"),
        (f"{DEPLOYMENT_HEADER},outages", f"{ROW},2027-04-02", "outside start and end"),
        ("trap,place,lat,lon,start,end", f"a,b,5,-7,{DATES}", "has no time_zone"),
        ("trap,place,lat,start,end,tz", f"a,b,5,{DATES},UTC", "has no column for longitude"),
    ],
)
def test_ambiguous_sheet_is_refused(project, header, row, cause):
    assert cause in load_deployments(project, row, header=header, exit_code=1).stderr
    assert not project.exists()


@pytest.mark.parametrize(
    ("dates", "expected"),
    [
        (["01-Mar-27", "14-Mar-27"], "2027-03-01"),
        (["20/03/27", "25/04/27"], "2027-03-20"),
        (["01-03-27", "14-03-27"], "2027-03-01"),
        (["27/03/01", "27/03/20"], None),
        (["27-03-28", "27-03-29"], None),
        (["27-Mar-01", "27-Mar-20"], None),
    ],
)
def test_two_digit_year_is_read_only_if_it_cannot_be_first(dates, expected):
    order = infer_date_order(dates)
    if expected:
        assert str(parse_datetime(dates[0], order).date()) == expected
    else:
        with pytest.raises(ValueError, match="two-digit year"):
            parse_datetime(dates[0], order)


def test_end_at_midnight_excludes_that_day(card, project):
    run_sync(project, card)
    load_deployments(project, "ridge,Hill,5,-7,2027-02-20,2027-03-01T00:00:00Z,UTC")
    assert export_column(project, "place") == [""] * 3


def test_camtrapr_table_loads_with_outages_and_round_trips(project, tmp_path):
    (path := tmp_path / "stations.csv").write_text(
        '"","Station","utm_y","utm_x","Setup_date","Retrieval_date","Problem1_from","Problem1_to",'
        '"Problem2_from","Problem2_to","Habitat"\n'
        '"1","S01",0,500000,"01/03/2027","20/03/2027","03/03/2027","04/03/2027","19/03/2027",NA,""'
    )
    assert "--crs" in load_file(project, path, "--time-zone", "UTC", exit_code=1).stderr
    out = tmp_path / "edit.csv"
    result = load_file(project, path, "--time-zone", "UTC", "--crs", "EPSG:32629", "--out", out)
    assert "Ignored columns: column 1, Habitat" in result.stderr
    assert load_file(project, out).json_lines == result.json_lines
    (fields,) = result.json_lines
    deployment = Deployment(**fields)
    assert (deployment.trap, deployment.latitude, deployment.longitude) == ("S01", 0, -9)
    days = [
        [(time_s - DEFAULT_WALL_START_S) / 86400 for time_s in span]
        for span in deployment.outage_spans_s
    ]
    assert days == [[2, 4], [18, 20]]
    assert parse_deployment(format_deployment(deployment)) == deployment


def test_trap_column_is_the_one_that_names_the_projects_traps(card, project):
    run_sync(project, card)
    header = "deployment_id,camera_name,place,lat,lon,start,end,tz"
    result = load_deployments(project, f"Ridge,Bushnell 3,Hill,5,-7,{DATES},UTC", header=header)
    assert "Ignored columns: camera_name" in result.stderr
    assert export_column(project, "place") == ["Hill"] * 3


def test_every_visible_worksheet_is_read(project, tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active.append(["Notes"])
    for title, end in (("a", date(2027, 3, 9)), ("b", datetime(2027, 3, 9)), ("old", None)):
        sheet = workbook.create_sheet(title)
        sheet.append(DEPLOYMENT_HEADER.split(","))
        sheet.append([title, "Hill", 5, -7, date(2027, 3, 1), end, "UTC"])
    sheet.sheet_state = "hidden"
    workbook["a"]["Z1048576"].font = Font(bold=True)
    workbook.save(tmp_path / "sheet.xlsx")
    result = load_file(project, tmp_path / "sheet.xlsx")
    assert [row["end"] for row in result.json_lines] == [
        "2027-03-09 23:59:59",
        "2027-03-09 00:00:00",
    ]
    assert "worksheet 'old', which is hidden" in result.stderr


def test_out_keeps_edits_to_its_earlier_file(project, tmp_path):
    load_deployments(project, ROW)
    arguments = "deployments", "--project", project, "--out", (out := tmp_path / "edit.csv")
    for _ in range(2):
        run_cli(*arguments)
    out.write_bytes(edited := out.read_bytes() + b"swamp,Bai")
    assert "was changed" in run_cli(*arguments, exit_code=1).stderr
    assert out.read_bytes() == edited
