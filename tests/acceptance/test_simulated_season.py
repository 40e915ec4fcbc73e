"""Every output gives the true effort and captures of a seeded, simulated season.

Two teams run three Pi traps and three trail cameras, with outages, a move, two cameras at one
place, reset clocks and reviews. The truth is kept as sets of whole hours, counted from the start.
"""

import json
import random
import re
from collections import Counter, defaultdict
from datetime import datetime, timedelta
from itertools import combinations, pairwise
from types import SimpleNamespace
from unittest.mock import patch

import pytest

from apetrap_camp.project.annotations import add_to_event
from apetrap_camp.project.individuals import find_root_id
from camp_support import (
    DEPLOYMENT_HEADER,
    export_project,
    export_tracks,
    load_deployments,
    open_review_client,
    read_csv_rows,
    run_sync,
)
from census_support import (
    Clip,
    create_clip_card,
    create_report,
    edit_project,
    read_html_table,
    read_secr_table,
    read_workbook_rows,
    review_track,
)
from support import run_cli
from synthetic.cards import DEFAULT_WALL_START_S, Boot, Visit, create_synthetic_card

START, START_S = datetime(2027, 3, 1), DEFAULT_WALL_START_S - 3600  # midnight at UTC+1
DAY_COUNT, HOUR_S, VISIT_S = 20, 3600, 600
END_H = 24 * DAY_COUNT
NAMES = ("Athos", "Belle", "Coco", "Dara", "Eko", "Fredy")
PLACES = ("Ridge", "Bai", "Ford", "Swamp", "Cave", "Summit")
# trap, place, first hour, end hour
DEPLOYMENTS = (
    ("ridge", "Ridge", 9, 252),
    ("ridge", "Bai", 256, END_H),
    ("twin", "Ridge", 120, 360),
    ("CAM1", "Ford", 0, END_H),
    ("swamp", "Swamp", 0, END_H),
    ("CAM2", "Cave", 48, 400),  # open in the sheet; its last clip is blank
    ("CAM9", "Summit", 24, 240),  # recorded nothing, so it has no card
)
# trap, first hour, end hour. The third boot's clock is reset.
BOOTS = (
    *(("ridge", -30, 100), ("ridge", 130, 300), ("ridge", 310, END_H + 20)),
    *(("twin", 100, 340), ("swamp", 120, 430)),
)
CAM1_OUTAGE_H, CAM1_RESET_H = range(96, 168), 300
CAM1_ERROR = START + timedelta(hours=CAM1_RESET_H) - datetime(2020, 1, 1)
TEAM_B_TRAPS = ("swamp", "CAM2", "CAM9")


def to_site_time(hour, offset_s=0):
    return START + timedelta(hours=hour, seconds=offset_s)


def simulate_truth(rng):
    working_h = {"CAM1": set(range(END_H)) - set(CAM1_OUTAGE_H)}
    working_h |= {trap: set(range(END_H)) for trap in ("CAM2", "CAM9")}
    for trap, start_h, end_h in BOOTS:
        fault_start_h = rng.randrange(start_h + 1, end_h - 50)
        fault_h = range(fault_start_h, fault_start_h + rng.randrange(20, 49))
        working_h.setdefault(trap, set()).update(set(range(start_h, end_h)) - set(fault_h))
    cameras = defaultdict(list)
    for trap, place, start_h, end_h in DEPLOYMENTS:
        for hour in sorted(working_h[trap].intersection(range(start_h, end_h))):
            cameras[place, hour].append(trap)
    parties = {
        key: sorted(rng.sample(NAMES, rng.choice((0, 1, 1, 2, 3))))
        for key in cameras
        if key[0] != "Summit" and rng.random() < 0.04
    }
    return SimpleNamespace(working_h=working_h, cameras=cameras, parties=parties)


def list_visits(truth, trap, hour, start_s):
    """Return a track of each animal in view, or of one unknown ape where the party has no name."""
    return tuple(
        Visit(start_s + index, name, embedding_seed=index)
        for place in PLACES
        if (place, hour) in truth.parties and trap in truth.cameras[place, hour]
        for index, name in enumerate(truth.parties[place, hour] or [None])
    )


def write_cards(truth, root):
    for run, (trap, start_h, end_h) in enumerate(BOOTS, 1):
        hours, is_reset = range(start_h, end_h), run == 3
        wall_start_s = 0 if is_reset else START_S + start_h * HOUR_S
        boot = Boot(trap, f"{run:08d}", run, wall_start_s, not is_reset)
        visits, states = [], []
        for index, hour in enumerate(hours):
            visits += list_visits(truth, trap, hour, index * HOUR_S + VISIT_S)
            is_working = hour in truth.working_h[trap]
            states.append((index * HOUR_S, "watching" if is_working else "camera_fault"))
        states.append((len(hours) * HOUR_S, "stopped"))
        create_synthetic_card(root / trap, boot, visits, states)
    for trap in ("CAM1", "CAM2"):
        clips = []
        for hour in range(END_H):
            is_reset, time = trap == "CAM1" and hour >= CAM1_RESET_H, to_site_time(hour, VISIT_S)
            if visits := list_visits(truth, trap, hour, 0):
                time, reset_id = (time - CAM1_ERROR, "reset") if is_reset else (time, None)
                clips.append(Clip(f"{trap}/{hour:04d}.mp4", time, visits, reset_id=reset_id))
        clips.append(Clip(f"{trap}/blank.mp4", to_site_time(400 if trap == "CAM2" else 1, -10)))
        create_clip_card(root / trap, trap, clips)


def create_team_project(root, name, traps):
    run_sync(project := root / name, *(root / trap for trap in traps if trap != "CAM9"))
    rows = [
        f"{trap},{place},5.8{PLACES.index(place)},-7.3,{to_site_time(start_h)},"
        f"{'' if trap == 'CAM2' else to_site_time(end_h, -1)},UTC+1,"
        + ("2027-03-05,2027-03-07" if trap == "CAM1" else ",")
        for trap, place, start_h, end_h in DEPLOYMENTS
        if trap in traps
    ]
    load_deployments(project, *rows, header=f"{DEPLOYMENT_HEADER},Problem1_from,Problem1_to")
    return project


def review_tracks(truth, directory):
    """Review the first four events that have one unknown track, and update the truth."""
    rows = export_tracks(directory)
    track_counts = Counter(row["event"] for row in rows)
    rows = [row for row in rows if track_counts[row["event"]] == 1 and not row["individual"]][:4]
    keys = [(row["place"], to_hour(row["time"])) for row in rows]
    with edit_project(directory) as (project, _):
        ids_by_uid = project.fetch_mapping("SELECT uid, id FROM tracks")
        person, monkey, newcomer, companion = (ids_by_uid[row["id"]] for row in rows)
        review_track(project, person, "person")
        review_track(project, monkey, "not_an_ape")
        review_track(project, newcomer, "named", "Coco")
        add_to_event(project, companion, find_root_id(project, "Eko"), "")
    del truth.parties[keys[0]], truth.parties[keys[1]]
    truth.parties |= {keys[2]: ["Coco"], keys[3]: ["Eko"]}
    truth.added_key = keys[3]


def to_hour(text):
    return (datetime.fromisoformat(text).replace(tzinfo=None) - START) // timedelta(hours=1)


@pytest.fixture(scope="module")
def season(tmp_path_factory):
    root, truth = tmp_path_factory.mktemp("season"), simulate_truth(random.Random(0))
    with patch("os.fsync"):
        write_cards(truth, root)
    project = create_team_project(root, "team-a", ("ridge", "twin", "CAM1"))
    clock = "clock", "--project", project
    run_cli(*clock, "--boot", "00000003", "--shift", f"+{START_S + BOOTS[2][1] * HOUR_S}s")
    run_cli(*clock, "--trap", "CAM1", "--showed", "2020-01-01T00:00", to_site_time(CAM1_RESET_H))
    run_sync(project, create_team_project(root, "team-b", TEAM_B_TRAPS))
    review_tracks(truth, project)
    truth.project = project
    truth.daily_h = Counter((place, hour // 24) for place, hour in truth.cameras)
    truth.captures = {(name, *key) for key, names in truth.parties.items() for name in names}
    truth.track_count = sum(
        len(truth.cameras[key]) * max(len(names), 1) for key, names in truth.parties.items()
    )
    return truth


def read_daily_values(rows):
    return {
        (place, day): float(cell)
        for place, *cells in map(dict.values, rows)
        for day, cell in enumerate(cells)
        if cell != "NA" and float(cell)
    }


def test_simulation_covers_each_case(season):
    assert any(len(season.cameras[key]) == 2 for key in season.parties)
    for place, start_h in (("Ford", CAM1_RESET_H), ("Bai", BOOTS[2][1]), ("Swamp", 0)):
        assert any(key[0] == place and key[1] >= start_h for key in season.parties)


def test_csv_has_true_captures_and_events(season):
    rows = [row for row in export_tracks(season.project) if row["event"]]
    keys = [(row["individual"], row["place"], to_hour(row["time"])) for row in rows]
    assert {key for key in keys if key[0]} == season.captures
    assert len({row["event"] for row in rows}) == len(season.parties)
    assert sum(row["category"] != "added" for row in rows) == season.track_count


def test_secr_has_true_effort_and_captures(season):
    directory = export_project(season.project, "secr")
    assert read_daily_values(read_csv_rows(directory / "effort_hours.csv")) == season.daily_h
    assert sorted(
        (name, place, int(occasion) - 1)
        for _, name, occasion, place, *_ in read_secr_table(directory / "captures.txt")
    ) == sorted({(name, place, hour // 24) for name, place, hour in season.captures})
    for name, get_usage in (("traps", bool), ("traps_effort", lambda hours: hours / 24)):
        rows = read_secr_table(directory / f"{name}.txt")
        assert sorted(row[0] for row in rows) == sorted(PLACES)
        for place, _, _, *usage in rows:
            expected = [float(get_usage(season.daily_h[place, day])) for day in range(DAY_COUNT)]
            assert list(map(float, usage)) == pytest.approx(expected, abs=1e-6)


def test_camtrapr_has_true_effort_and_captures(season):
    directory = export_project(season.project, "camtrapr")
    assert sorted(
        (row["Individual"], row["Station"], to_hour(row["DateTimeOriginal"]))
        for row in read_csv_rows(directory / "recordTableIndividual.csv")
    ) == sorted(season.captures)
    matrix = read_daily_values(read_csv_rows(directory / "cameraOperation.csv"))
    assert {key: round(24 * days, 3) for key, days in matrix.items()} == season.daily_h
    active_days = []
    for row in read_csv_rows(directory / "stations.csv"):
        dates = [row[key] for key in row if key.endswith("_date") or key.startswith("Problem")]
        days = [to_hour(text) // 24 for text in dates if text]
        period, *problems = (range(first, last + 1) for first, last in [*pairwise(days)][::2])
        active_days += [(row["Station"], day) for day in set(period).difference(*problems)]
    assert sorted(active_days) == sorted(season.daily_h)


def test_camtrap_dp_has_true_effort_and_captures(season):
    directory = export_project(season.project, "camtrap-dp")
    deployments = {row["deploymentID"]: row for row in read_csv_rows(directory / "deployments.csv")}
    assert {
        (row["cameraID"], row["locationID"]): float(row["deploymentTags"].partition(":")[2])
        for row in deployments.values()
    } == Counter((trap, key[0]) for key, traps in season.cameras.items() for trap in traps)
    assert {
        (row["locationID"], to_hour(row["date"]) // 24): hours
        for row in read_csv_rows(directory / "effort.csv")
        if (hours := float(row["hoursWatched"]))
    } == season.daily_h
    assert sorted(
        (name, deployments[row["deploymentID"]]["locationID"], to_hour(row["eventStart"]))
        for row in read_csv_rows(directory / "observations.csv")
        if (name := row["individualID"]) and row["observationLevel"] == "event"
    ) == sorted(season.captures)


def test_image_formats_have_true_captures_except_added_one(season):
    expected = sorted(season.captures - {("Eko", *season.added_key)})
    rows = read_workbook_rows(
        export_project(season.project, "wildbook") / "batch-001/encounters.xlsx"
    )
    hours = [24 * (int(row["Encounter.day"]) - 1) + int(row["Encounter.hour"]) for row in rows]
    assert expected == sorted(
        (name, row["Encounter.verbatimLocality"], hour)
        for row, hour in zip(rows, hours, strict=True)
        if (name := row["MarkedIndividual.individualID"])
    )
    document = json.loads(export_project(season.project, "timelapse").read_text())
    detections = [detection for image in document["images"] for detection in image["detections"]]
    assert len(detections) == season.track_count
    assert Counter(
        document["classification_categories"][detection["classifications"][0][0]]
        for detection in detections
        if "classifications" in detection
    ) == Counter(name for name, *key in expected for _ in season.cameras[*key])


def test_associations_have_true_groups_and_indices(season):
    directory, parties = export_project(season.project, "associations"), season.parties.values()
    matrix = read_csv_rows(directory / "group_by_individual.csv")
    groups = [[name for name in NAMES if row[name] == "1"] for row in matrix]
    assert sorted(groups) == sorted(filter(None, parties))
    expected = {
        pair: shared_count / sum(bool(set(pair) & set(names)) for names in parties)
        for pair in combinations(NAMES, 2)
        if (shared_count := sum(set(pair) <= set(names) for names in parties))
    }
    edges = read_csv_rows(directory / "edges.csv")
    indices = {(row["from"], row["to"]): float(row["simple_ratio_index"]) for row in edges}
    assert indices == pytest.approx(expected, abs=1e-6)


def test_report_has_true_totals(season):
    page, total_h = create_report(season.project), len(season.cameras)
    assert f"6 individuals in {len(season.parties)} events" in page
    assert f"from {season.track_count} tracks, in {total_h:,.1f} hours" in page
    place_rows = read_html_table(page, "places")[1:]
    assert {row[0]: float(row[1]) for row in place_rows} == Counter(
        key[0] for key in season.cameras
    )
    assert sum(int(row[4]) for row in read_html_table(page, "traps")[1:]) == season.track_count
    assert [int(row[1]) for row in read_html_table(page, "tracks")[3:]] == [
        *(season.track_count, 1, 1, season.track_count + 2)
    ]
    last_hours = {name: hour for name, _, hour in sorted(season.captures, key=lambda key: key[2])}
    expected = {name: str(to_site_time(hour).date()) for name, hour in last_hours.items()}
    assert {row[0]: row[4] for row in read_html_table(page, "individuals")[1:]} == expected
    rows = read_csv_rows(export_project(season.project, "individuals"))
    assert {row["individual"]: row["last_seen"][:10] for row in rows} == expected


def test_overview_has_true_totals(season):
    with open_review_client(season.project) as client:
        text = " ".join(re.sub("<.*?>", " ", client.get_page("/")).split())
    assert f"{len(season.cameras):,.1f}" in text
    assert "6 individuals" in text
    assert re.search(rf"\b{season.track_count} (ape )?tracks", text)
