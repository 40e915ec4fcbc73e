"""The exports for secr and camtrapR, against golden files."""

import re

import pytest

from apetrap_camp.project.edits import edit_individual
from apetrap_camp.project.individuals import find_root_id
from camp_support import (
    DEPLOYMENT_HEADER,
    export_project,
    load_deployments,
    read_csv_rows,
    run_sync,
)
from census_support import edit_project, read_secr_table
from support import ROOT
from synthetic.cards import Boot, Visit, create_synthetic_card

DAY_S, HOUR_S = 86400, 3600


@pytest.fixture
def project(tmp_path):
    """Two seasons. In the first, the camera at Bai fails for its second day."""
    directory, states = tmp_path / "project", [(0, "watching"), (400 * DAY_S, "stopped")]
    visits = [Visit(8 * HOUR_S, "Fredy"), Visit(9 * HOUR_S, "Zoé 1"), Visit(367 * DAY_S, "Fredy")]
    create_synthetic_card(tmp_path / "cards/a", Boot("a", "a"), visits, states)
    states = [(0, "watching"), (DAY_S, "camera_fault"), (2 * DAY_S, "watching")]
    states.append((2.5 * DAY_S, "stopped"))
    visits = [Visit(2 * DAY_S + HOUR_S, "Fredy")]
    create_synthetic_card(tmp_path / "cards/b", Boot("b", "b"), visits, states)
    run_sync(directory, tmp_path / "cards")
    load_deployments(
        directory,
        "a,North ridge,5.83127,-7.34219,2027-03-01,2027-03-03,UTC",
        "b,Bai,5.84127,-7.33219,2027-03-01,2027-03-03,UTC",
        "a,Ford,5.83127,-7.35219,2028-03-01,2028-03-02,UTC",
    )
    with edit_project(directory) as (database, _):
        details = {"sex": "male", "birth_year": "2013"}
        edit_individual(database, find_root_id(database, "Fredy"), details)
    return directory


@pytest.mark.parametrize("format_name", ["secr", "camtrapr"])
def test_export_matches_golden_files(project, format_name):
    directory = export_project(project, format_name)
    golden_paths = list((ROOT / "tests/camp/golden" / format_name).iterdir())
    assert len(golden_paths) >= 3
    for path in golden_paths:
        assert (directory / path.name).read_text("utf-8") == path.read_text("utf-8")


def test_secr_sessions_follow_sheet_and_maximum_length(project):
    load_deployments(
        project,
        "a,Hill,5.83,-7.34,2027-03-01,2027-03-03,UTC,dry",
        "b,Bai,5.84,-7.33,2027-03-02,2027-03-03,UTC,wet",
        header=f"{DEPLOYMENT_HEADER},session",
    )
    directory = export_project(project, "secr", "--session-days", "2")
    sessions = read_csv_rows(directory / "sessions.csv")
    assert [(row["name"], row["first_date"], row["occasions"]) for row in sessions] == [
        ("dry", "2027-03-01", "2"),
        ("wet", "2027-03-02", "2"),
        ("dry", "2027-03-03", "1"),
    ]
    assert [row[:4] for row in read_secr_table(directory / "captures.txt")] == [
        ["1", "Fredy", "1", "Hill"],
        ["1", "Zoe1", "1", "Hill"],
        ["2", "Fredy", "2", "Bai"],
        ["3", "NONE", "1", "0"],
    ]


def test_camtrapr_finds_every_problem_column(tmp_path):
    """Its `cameraOperation` selects the columns by this pattern, and pairs them in sorted order."""
    states = [(day * DAY_S, "camera_fault" if day % 2 else "watching") for day in range(25)]
    run_sync(tmp_path / "p", create_synthetic_card(tmp_path / "card", Boot("a", "a"), [], states))
    rows = "a,Hill,5.8,-7.3,2027-03-01,2027-03-24,UTC", "b,Bai,5.9,-7.3,2027-03-01,2027-03-01,UTC"
    load_deployments(tmp_path / "p", *rows)
    hill, bai = read_csv_rows(export_project(tmp_path / "p", "camtrapr") / "stations.csv")
    for end in ("from", "to"):
        dates = [hill[column] for column in sorted(hill) if re.search(rf"Problem\d\S{end}", column)]
        assert dates == [f"2027-03-{day:02d}" for day in range(2, 25, 2)]
    assert bai["Setup_date"] < bai["Retrieval_date"] == bai["Problem1_from"]


def test_exports_refuse_deployment_with_mistyped_year(project):
    load_deployments(project, "a,Hill,5.8,-7.3,2027-03-01,2097-03-01,UTC")
    for format_name in ("secr", "camtrapr", "camtrap-dp"):
        assert not export_project(project, format_name, exit_code=1).exists()
