"""The time of each review page, and from a key to the next track, in a large synthetic project."""

import shutil
import statistics
import subprocess
import sys
import threading
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch
from urllib.request import urlopen

import click
from playwright.sync_api import sync_playwright
from werkzeug.serving import make_server

from apetrap_camp.project import history, individuals
from apetrap_camp.project.database import Project, open_project
from apetrap_camp.review.app import create_app
from benchmarks.timing import measure_cpu_s
from synthetic.cards import Boot, Visit, create_synthetic_card

INDIVIDUAL_COUNT, TRAP_COUNT, KEY_COUNT = 500, 20, 15
PAGES = (
    "/ /proposals /queue/names /queue/unknown /groups /groups/1 /individuals /individuals/1"
    " /tracks /tracks?page=900 /tracks?status=rejected&start=2027-04-01 /tracks?place=place1"
    " /deployments /history"
)
# Resolves when the frame after the one that shows the next track's decoded faces begins.
MEASURE_KEY_MS = """async () => {
  const [start, before] = [performance.now(), document.querySelector("main")];
  document.body.dispatchEvent(new KeyboardEvent("keydown", { key: "y", bubbles: true }));
  do await new Promise(requestAnimationFrame); while (document.querySelector("main") === before);
  await new Promise(requestAnimationFrame);
  return performance.now() - start;
}"""


def create_small_project(root: Path) -> None:
    rows = ["trap,place,latitude,longitude,start,end,time_zone"]
    for index in range(TRAP_COUNT):
        boot = Boot(f"trap{index}", f"{index:08x}")
        create_synthetic_card(root / "cards" / str(index), boot, [Visit(1, "Fredy")])
        rows.append(f"trap{index},place{index},5.{index:02d},-7,2027-03-01,2027-06-01,UTC")
    (root / "sheet.csv").write_text("\n".join(rows))
    for command, path in (("sync", "cards"), ("deployments", "sheet.csv")):
        arguments = [command, str(root / path), "--project", str(root / "project")]
        subprocess.run([sys.executable, "-m", "apetrap", *arguments], check=True)


def multiply_tracks(project: Project, track_count: int) -> None:
    """Copy rows instead of syncing 25 GB of cards. A fifth are unnamed; all share 20 files."""
    for index in range(INDIVIDUAL_COUNT - 3):
        individuals.add_individual(project, f"Ape {index}", is_enrolled=True)
    project.execute(
        "CREATE TEMP TABLE copies AS WITH RECURSIVE ids(id) AS (SELECT ?1 + 1 UNION ALL"
        " SELECT id + 1 FROM ids WHERE id < ?2) SELECT id AS copy, id % ?1 + 1 AS original,"
        " id * 7919 % 7776000 AS at_s, 1 + (id % 997) * (id % 997) * ?3 / 994009 AS ape FROM ids",
        (TRAP_COUNT, track_count, INDIVIDUAL_COUNT),
    )
    project.execute(
        "INSERT INTO tracks (id, uid, recording, source_id, start_s, end_s, offset_s, frames,"
        " party_size, likeness_group) SELECT copy, copy, recording, source_id, at_s, at_s + 5,"
        " at_s, 5, 1, iif(copy % 5, NULL, ape) FROM copies JOIN tracks ON id = original"
    )
    project.execute(
        "INSERT INTO results (track, origin, bundle_id, name, confidence, candidates,"
        " candidate_ids, individual) SELECT copy, 'card', '', name, 0.3 + copy % 701 / 1000.0,"
        " candidates, json_array(ape, 2, 3), iif(copy % 5, ape, NULL)"
        " FROM copies JOIN results ON track = original"
    )
    project.execute("CREATE TEMP TABLE originals AS SELECT * FROM files")
    project.execute("DROP TABLE files")  # its digests are unique
    project.execute("CREATE TABLE files AS SELECT * FROM originals")
    project.execute(
        "INSERT INTO files SELECT copy, copy, sha256, pack,"
        " start, size, crop_start, crop_size, picture_start, picture_size, box"
        " FROM copies JOIN originals ON track = original"
    )
    project.execute("CREATE INDEX files_by_track ON files (track, size)")
    project.execute("CREATE INDEX files_by_id ON files (id)")
    history.recompute_project(project)


def measure_keys_ms(url: str) -> list[float]:
    with sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.goto(f"{url}/queue/names")
        times_ms = []
        for _ in range(KEY_COUNT):
            page.wait_for_timeout(1000)
            times_ms.append(page.evaluate(MEASURE_KEY_MS))
        return times_ms


@click.command()
@click.argument("track_count", default=100_000)
def main(track_count: int) -> None:
    with TemporaryDirectory() as directory, patch("os.fsync"):
        create_small_project(Path(directory))
        with open_project(Path(directory) / "project") as project:
            with project.transaction():
                multiply_tracks(project, track_count)
            server = make_server("127.0.0.1", 0, create_app(project), threaded=True)
            threading.Thread(target=server.serve_forever, daemon=True).start()
            url = f"http://127.0.0.1:{server.port}"
            for page in PAGES.split():
                cpu_s = measure_cpu_s(partial(urlopen, url + page), repeat_count=1)
                print(f"{page}: {1000 * cpu_s:.0f} ms of CPU")
            times_ms = measure_keys_ms(url)
            print(f"key: median {statistics.median(times_ms):.0f} ms, max {max(times_ms):.0f} ms")
            server.shutdown()


if __name__ == "__main__":
    main()
