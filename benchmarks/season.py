"""Time sync, every review page and every export on a synthetic season."""

import hashlib
import os
import re
import shutil
import subprocess
import sys
import time
from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch
from urllib.request import urlopen

import click
import numpy as np

from apetrap_camp.formats import FORMATS
from benchmarks.timing import measure_cli, measure_wall_s
from synthetic.cards import Boot, Visit, create_synthetic_card

CARD_COUNT, INDIVIDUAL_COUNT, DURATION_S, UNKNOWN_FRACTION = 20, 500, 90 * 86400, 0.2
PAGES = (
    "/ /queue/names /queue/unknown /groups /groups/1 /individuals /proposals /tracks"
    " /tracks?status=person /history /deployments"
)


def create_card(directory: Path, boot: Boot, visits: Iterable[Visit], duration_s: int) -> Path:
    """Write a card with an uptime entry every 300 s, skipping fsync for speed."""
    with patch("os.fsync"):
        return create_synthetic_card(
            directory, boot, visits, [(time_s, "watching") for time_s in range(0, duration_s, 300)]
        )


def create_season(card_directory: Path, deployments_path: Path, track_count: int) -> None:
    rng, rows = np.random.default_rng(0), ["trap,place,latitude,longitude,start,end,time_zone"]
    for index in range(CARD_COUNT):
        visits = []
        for start_s in rng.integers(DURATION_S, size=track_count // CARD_COUNT).tolist():
            label = int(INDIVIDUAL_COUNT * rng.random() ** 2)
            if rng.random() < UNKNOWN_FRACTION:
                visits.append(Visit(start_s, None, 0.3, label))
            else:
                visits.append(Visit(start_s, f"Ape {label}", rng.uniform(0.85, 1), label))
        boot = Boot(f"trap{index}", f"{index:08x}")
        create_card(card_directory / str(index), boot, visits, DURATION_S)
        rows.append(
            f"trap{index},place{index},5.{index:02d},-7,2027-03-01,2027-06-01,Africa/Abidjan"
        )
    deployments_path.write_text("\n".join(rows))


def copy_and_hash_tree(source_directory: Path, destination_directory: Path) -> None:
    def copy_file(source: str, destination: str) -> None:
        hashlib.sha256(data := Path(source).read_bytes())
        Path(destination).write_bytes(data)

    shutil.copytree(source_directory, destination_directory, copy_function=copy_file)
    os.sync()


def benchmark_review_pages(project_directory: Path) -> None:
    command = [sys.executable, "-m", "apetrap", "review", "--project", str(project_directory)]
    start_s = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        assert server.stdout
        base_url = server.stdout.readline().strip().rstrip("/")
        print(f"review, first start, with clustering: {time.perf_counter() - start_s:.1f} s")

        def fetch_page(page: str) -> str:
            return str(urlopen(base_url + page).read(), "utf-8")

        try:
            # "Ape 0" has the most tracks.
            link_pattern = r'(/individuals/\d+)">(?:(?!</a>).)*<b>Ape 0<'
            match = re.search(link_pattern, fetch_page("/individuals"), re.DOTALL)
            assert match
            for page in (*PAGES.split(), match[1]):
                max_time_s = max(measure_wall_s(fetch_page, page) for _ in range(3))
                print(f"  {page}: at most {1000 * max_time_s:.0f} ms")
        finally:
            server.terminate()


@click.command()
@click.argument("track_count", default=100_000)
def main(track_count: int) -> None:
    """The default of 100,000 tracks, of 500 individuals on 20 cards, needs about 25 GB."""
    with TemporaryDirectory() as directory:
        root = Path(directory)
        cards, project_option = root / "cards", ("--project", root / "project")
        create_season(cards, root / "deployments.csv", track_count)
        os.sync()
        print(f"copy and hash: {measure_wall_s(copy_and_hash_tree, cards, root / 'copy'):.1f} s")
        shutil.rmtree(root / "copy")
        print("sync:", measure_cli("sync", cards, *project_option))
        print("deployments:", measure_cli("deployments", root / "deployments.csv", *project_option))
        benchmark_review_pages(root / "project")
        for name in FORMATS:
            usage = measure_cli("export", *project_option, "--format", name, "--out", root / name)
            print(f"export {name}: {usage}")
        print("report:", measure_cli("report", *project_option))


if __name__ == "__main__":
    main()
