"""Time naming at camp in a large project of random embeddings, with no track files."""

import resource
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import click
import numpy as np

from apetrap.console import ErrorReporter
from apetrap.errors import raise_error
from apetrap.identity.bundle import GalleryFace
from apetrap.identity.scores import normalise_rows
from apetrap_camp.identification.embedding import get_shipped_embedder
from apetrap_camp.identification.naming import update_names
from apetrap_camp.project import embeddings, gallery, individuals, results, reviews
from apetrap_camp.project.database import Project, open_project
from apetrap_camp.sync.sources import sync_sources
from synthetic.cards import Boot, create_synthetic_card

FACES_PER_INDIVIDUAL, TRACKS_PER_EVENT, NOISE = 30, 4, 1.0


def fill_project(project: Project, track_count: int, individual_count: int) -> None:
    """Each event is two tracks each of two apes. A fifth of the apes are not enrolled."""
    rng, embedder = np.random.default_rng(0), get_shipped_embedder()
    dimension = embedder.metadata.cohort.shape[1]
    centres = rng.standard_normal((individual_count * 5 // 4, dimension))

    def draw_faces(label: int, count: int) -> np.ndarray:
        return normalise_rows(centres[label] + NOISE * rng.standard_normal((count, dimension)))

    for label in range(individual_count):
        individual_id = individuals.add_individual(project, f"Ape {label}", True)
        faces = [
            GalleryFace(rng.bytes(5000), None, 100, label * 100 + index // 5, True)
            for index in range(FACES_PER_INDIVIDUAL)
        ]
        rows = draw_faces(label, len(faces))
        gallery.replace_faces(project, individual_id, "bundle", faces, embedder.id, rows)
    labels, card_results = rng.integers(len(centres), size=track_count), []
    for index in range(track_count):
        time_s = 3600 * (index // TRACKS_PER_EVENT) + 10 * (index % TRACKS_PER_EVENT)
        times = {"start_s": time_s, "end_s": time_s + 5, "offset_s": time_s, "time_s": time_s}
        values = {"uid": index, "recording": 1, "source_id": "", "frames": 5, "party_size": 1}
        track_id = project.insert_row("tracks", **times, **values)
        mean = draw_faces(int(labels[index // 2]), 1)[0]
        embeddings.store_embedding(project, track_id, mean, embedder.id, True)
        card_results.append(results.Result(track_id, None, None, 0, []))
    results.add_card_results(project, card_results)


def time_update(project: Project, description: str) -> None:
    start_s = time.process_time()
    update_names(project, raise_error)
    result_count = len(results.list_camp_result_track_ids(project))
    print(
        f"{description}: {time.process_time() - start_s:.1f} s CPU, {result_count:,} camp results"
    )


@click.command()
@click.argument("track_count", default=100_000)
@click.argument("individual_count", default=100)
def main(track_count: int, individual_count: int) -> None:
    with TemporaryDirectory() as directory:
        card = create_synthetic_card(Path(directory, "card"), Boot("trap", "00000000"), [])
        list(sync_sources([card], Path(directory, "project"), None, ErrorReporter()))
        with open_project(Path(directory, "project")) as project:
            with project.transaction():
                fill_project(project, track_count, individual_count)
            time_update(project, "first naming")
            with project.transaction():
                reviews.add_review(
                    project,
                    "named",
                    {1: project.fetch_scalar("SELECT individual FROM tracks") or 1},
                    {},
                )
            time_update(project, "refit after a review")
    print(f"peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024} MB")


if __name__ == "__main__":
    main()
