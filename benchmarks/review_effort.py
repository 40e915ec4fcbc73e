"""Inputs and page loads for a simulated, faultless reviewer to name a season of C-Tai tracks."""

import csv
import re
from collections import Counter, defaultdict
from itertools import batched
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import click
import numpy as np
from msgspec.structs import replace

from apetrap.cli import main as apetrap
from apetrap.errors import raise_error
from apetrap.identity.bundle import read_bundle
from apetrap.imaging import encode_jpeg
from apetrap.settings import IdentitySettings
from apetrap.storage.card import Card
from apetrap.storage.record import StoredTrack
from apetrap_camp.identification.naming import update_names
from apetrap_camp.project.database import Project, open_project
from apetrap_camp.review.app import create_app
from apetrap_export.datasets.faces import FaceExtractor
from apetrap_export.datasets.photos import list_photos
from benchmarks import DATA
from synthetic.cards import Boot, create_synthetic_card, create_synthetic_track

TRACK_LENGTH, MIN_TRACK_LENGTH = 10, 3
FACES_PER_TRACK = 3
TYPED_NAME_INPUTS = 5
"""Three letters, choosing the suggestion, and Enter."""


def create_project(
    root: Path, individual_count: int, photo_count: int, is_large: bool
) -> dict[str, str]:
    """Enrol from `train` rows, store the other tracks, and return their true names by uid."""
    with (table_path := DATA / "ctai/faces.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["split"] == "train"]
    counts = Counter(row["individual"] for row in rows)
    names = [name for name, _ in counts.most_common(individual_count)]
    encounters = {row["individual"]: row["encounter"] for row in reversed(rows)}
    rows = [row for row in rows if not is_large or row["encounter"] in encounters.values()]
    with (root / "photos.csv").open("w", newline="") as file:
        (writer := csv.DictWriter(file, list(rows[0]))).writeheader()
        for name in names:
            own = [row for row in rows if row["individual"] == name]
            for row in own[:: max(len(own) // photo_count, 1)][:photo_count]:
                writer.writerow(row | {"path": DATA / "ctai" / row["path"]})
    bundle_path, boot = root / "site.bundle", Boot("trap", "a1")
    run_command("enrol", root / "photos.csv", "--cropped", "--out", bundle_path)
    selection = f"encounter!={','.join(encounters.values())}" if is_large else "split=test"
    photos = list_photos(table_path, raise_error, [selection, f"individual={','.join(names)}"])
    faces_by_encounter = defaultdict(list)
    for face in FaceExtractor(True, 0).extract_faces(photos, raise_error).faces:
        faces_by_encounter[face.individual, face.photo.encounter].append(face.sample)
    bundle, true_names = read_bundle(bundle_path), dict[str, str]()
    card = Card(create_synthetic_card(root / "card", boot, []))
    for (name, _), encounter in faces_by_encounter.items():
        for frames in batched(encounter, TRACK_LENGTH, strict=False):
            if len(frames) < MIN_TRACK_LENGTH:
                continue
            samples = frames[:: len(frames) // FACES_PER_TRACK][:FACES_PER_TRACK]
            result = bundle.recogniser.identify_samples(samples)
            # An hour apart, so that no track is helped by its event.
            track = create_synthetic_track(start_s := 3600 * len(true_names), None, boot.id)
            record = replace(
                track.record,
                source=boot.trap,
                individual=result.get_accepted_name(IdentitySettings().min_confidence),
                confidence=result.confidence,
                candidates=result.candidates,
                bundle_id=bundle.id,
                embedder_id=bundle.embedder.id,
                started=boot.get_timestamp(start_s),
                run=boot.run,
                crops=track.record.crops[: len(samples)],
            )
            embeddings = np.asarray(bundle.embedder.embed(samples))
            jpegs = [encode_jpeg(sample.crop.pixels, 90) for sample in samples]
            card.store_track(StoredTrack(record, jpegs, None, embeddings))
            true_names[record.id] = name
    run_command("sync", root / "card", "--project", root / "project", "--bundle", bundle_path)
    return true_names


def run_command(*arguments: str | Path) -> None:
    apetrap(list(map(str, arguments)), standalone_mode=False)


def review_season(project: Project, true_names: dict[int, str]) -> Counter[str]:
    """Confirm in bulk, then name the rest one by one. A click counts as a key press."""
    http, costs = create_app(project).test_client(), Counter[str]()
    token = re.findall('"token" value="(.*?)"', http.get("/").text)[0]
    names = project.fetch_mapping("SELECT id, name FROM individuals")

    def load_page(url: str) -> str:
        costs["page loads"] += 1
        return http.get(url, follow_redirects=True).text

    def submit_review(fields: dict[str, object], input_count: int) -> None:
        costs["inputs"] += input_count
        assert http.post("/review", data=fields | {"token": token}).status_code == 303

    tile_pattern = r'"Track \d+"( checked)?>\s*</label>.*?"individual-(\d+)" value="(\d+)"'
    while tiles := re.findall(tile_pattern, load_page("/proposals"), re.S):
        proposals = {int(track_id): int(root_id) for _, track_id, root_id in tiles}
        correct = [id_ for id_, root_id in proposals.items() if names[root_id] == true_names[id_]]
        ticked = {int(track_id) for is_ticked, track_id, _ in tiles if is_ticked}
        fields: dict[str, object] = {f"individual-{id_}": root for id_, root in proposals.items()}
        fields |= {"shown": list(proposals), "track": correct}
        submit_review(fields, len(ticked ^ set(correct)) + 1)
        costs["named in bulk"] += len(correct)
        update_names(project, raise_error)
    for queue in ("names", "unknown"):
        while match := re.search(r'data-track="(\d+)"', page := load_page(f"/queue/{queue}")):
            name = true_names[int(match[1])]
            input_count = 1 if f'title="{name}"' in page else TYPED_NAME_INPUTS
            submit_review({"track": match[1], "name": name}, input_count)
    return costs


@click.command()
@click.option("--individuals", "individual_count", default=61, help="The most photographed.")
@click.option("--photos", "photo_count", default=10, help="Enrolled for each individual.")
@click.option(
    "--large", "is_large", is_flag=True, help="Enrol one encounter; review all the others."
)
def main(individual_count: int, photo_count: int, is_large: bool) -> None:
    with TemporaryDirectory() as directory, patch("os.fsync"):
        names_by_uid = create_project(Path(directory), individual_count, photo_count, is_large)
        with open_project(Path(directory) / "project") as project:
            uids = project.fetch_mapping("SELECT id, uid FROM tracks")
            true_names = {track_id: names_by_uid[uid] for track_id, uid in uids.items()}
            query = "SELECT track, candidates FROM results WHERE origin = 'card'"
            queue_inputs = sum(
                1 if f'"{true_names[track_id]}"' in candidates else TYPED_NAME_INPUTS + 1
                for track_id, candidates in project.fetch_all(query)
            )
            costs = review_season(project, true_names)
            query = (
                "SELECT tracks.id, name FROM tracks JOIN individuals ON individuals.id = individual"
            )
            assert project.fetch_mapping(query) == true_names
    print(f"{len(uids)} tracks; one by one: {queue_inputs} inputs, {len(uids)} page loads")
    print(f"in bulk: {dict(costs)}")


if __name__ == "__main__":
    main()
