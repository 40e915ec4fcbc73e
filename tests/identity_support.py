"""Bundles and cards made from the demo's face crops, with real embeddings and no video."""

from functools import cache

import numpy as np
from msgspec.structs import replace

from apetrap.errors import raise_error
from apetrap.faces.detector import Detector
from apetrap.faces.sample import FaceSample
from apetrap.faces.track import TrackSnapshot
from apetrap.identity.bundle import read_bundle
from apetrap.identity.decision import EMPTY_IDENTIFICATION
from apetrap.pipeline.serialisation import SourceInfo, deserialise_trajectory, serialise_track
from apetrap.sources.images import read_image
from apetrap.storage.card import Card
from apetrap_camp.identification.embedding import get_shipped_embedder
from apetrap_camp.identification.naming import update_names
from apetrap_camp.project import individuals, namesakes, reviews
from apetrap_camp.project.database import open_project
from apetrap_export.demo.render import FACES_DIRECTORY
from support import run_cli
from synthetic.cards import Boot, create_synthetic_card

_get_detector = cache(Detector)


def enrol_crops(bundle_path, *options, **crop_names_by_individual):
    rows = [
        f"{FACES_DIRECTORY / crop_name}.jpg,{individual}"
        for individual, crop_names in crop_names_by_individual.items()
        for crop_name in crop_names.split()
    ]
    (table_path := bundle_path.with_suffix(".csv")).write_text(
        "\n".join(["path,individual", *rows])
    )
    run_cli("enrol", table_path, "--cropped", "--out", bundle_path, *options)
    return bundle_path


def write_card(directory, sightings, bundle_path=None, edit_track=lambda track: track):
    """Store each (crop name, start_s) as a track of 5 s, named as its first candidate."""
    bundle = bundle_path and read_bundle(bundle_path)
    boot = Boot(directory.name, directory.name.encode().hex().ljust(8, "0"))
    card = Card(create_synthetic_card(directory, boot, []))
    for crop_name, start_s in sightings:
        sample, box = _load_sample(crop_name), (10, 10, 90, 90)
        trajectory = deserialise_trajectory([(start_s, box), (start_s + 5, box)])
        snapshot = TrackSnapshot(
            key=f"{start_s}",
            detection_count=5,
            is_confirmed=True,
            samples=[sample],
            context_image=np.zeros((36, 64, 3), np.uint8),
            trajectory=trajectory,
            body_trajectory=trajectory,
            frame_size=(640, 360),
            previous_key=None,
            context_box=None,
            party_size=1,
        )
        result = bundle.recogniser.identify_samples([sample]) if bundle else EMPTY_IDENTIFICATION
        name = result.top_candidate_name
        source = SourceInfo(boot.trap, boot.id, boot.get_timestamp(0), boot.run)
        embedder, bundle_id = get_shipped_embedder(), bundle and bundle.id
        track = serialise_track(snapshot, [sample], source, result, name, embedder, bundle_id)
        card.store_track(edit_track(track))
    return directory


def edit_record(track, **changes):
    return replace(track, record=replace(track.record, **changes))


def review_track(project_directory, index, verdict="named", name=None):
    """Review the track at `index` in time order, and refresh the names as `review` does."""
    with open_project(project_directory) as project:
        track_id = project.fetch_column("SELECT id FROM tracks ORDER BY time_s")[index]
        with project.transaction():
            root_id = name and individuals.find_root_id(project, name)
            if name and not root_id:
                root_id = individuals.add_individual(project, name, False)
            reviews.add_review(project, verdict, {track_id: root_id}, {})
        update_names(project, raise_error)


def change_project(project_directory, function, *arguments):
    with open_project(project_directory) as project:
        with project.transaction():
            function(project, *arguments)
        update_names(project, raise_error)


def query_project(project_directory, query):
    with open_project(project_directory, "ro") as project:
        return project.fetch_column(query)


def list_track_names(project_directory):
    query = "SELECT name FROM tracks LEFT JOIN individuals ON individuals.id = individual"
    return query_project(project_directory, f"{query} ORDER BY time_s")


def list_questions(project_directory):
    with open_project(project_directory, "ro") as project:
        return namesakes.list_questions(project)


@cache
def _load_sample(crop_name):
    crop = _get_detector().create_crop(read_image(FACES_DIRECTORY / f"{crop_name}.jpg"))
    get_shipped_embedder().embed([sample := FaceSample.from_crop(crop)])
    return sample
