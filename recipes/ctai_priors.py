"""Fit the priors of the classic recogniser and of the cohort gallery on C-Tai's `train` rows.

EMBEDDER_PATH must be trained without HELD_OUT_INDIVIDUALS and HELD_OUT_ENCOUNTERS.
"""

from collections.abc import Iterator, Sequence
from pathlib import Path

import click
import numpy as np

from apetrap.commands.options import PATH
from apetrap.console import ErrorReporter
from apetrap.identity.embedder import Embedder
from apetrap.identity.recogniser import Calibration
from apetrap_export.datasets.faces import FaceExtractor, LabelledFace
from apetrap_export.datasets.photos import list_photos
from apetrap_export.enrol import enrolment
from apetrap_export.enrol.calibration import Prior, save_prior, update_calibration
from apetrap_export.enrol.cross_validation import Trial, score_queries, split_into_tracks
from apetrap_export.enrol.weighting import fit_weighting_to_trials

# Every fourth individual by age, among those with two encounters of five or more faces.
HELD_OUT_INDIVIDUALS = "Akwaba,Caramel,Celine,Kaos,Mandy,Oscar,Romario,Rubra,Wapi,Woodstock"
# For each other individual with three encounters, the shortest that has four or more faces.
HELD_OUT_ENCOUNTERS = (
    "Alina-02,Atra-02,Duna-02,Endora-01,Eva-02,Isha-06,Jacobo-01,Kinshasa-03,Kuba-07,Lilou-07,"
    "Louise-08,Olivia-07,Shogun-01,Sumatra-02,Utan-06,Wala-03,Zyon-02"
)
_GALLERY_COUNTS = {"neural": 300, "classic": 24}
_MIN_COMMUNITY_SIZE = 20


def generate_trials(
    faces: Sequence[LabelledFace], recogniser_kind: str, embedder: Embedder
) -> Iterator[Trial]:
    """Score queries against random galleries of seen individuals, unseen individuals, or both."""
    names, labels, encounter_ids = enrolment.encode_labels(faces)
    trainer, _ = enrolment.create_trainer(recogniser_kind, embedder, faces, names, labels)
    is_unseen = np.isin([face.individual for face in faces], HELD_OUT_INDIVIDUALS.split(","))
    encounters = [face.encounter for face in faces]
    is_held_out = np.isin(encounters, HELD_OUT_ENCOUNTERS.casefold().split(","))
    rng = np.random.default_rng(0)
    for gallery_index in range(_GALLERY_COUNTS[recogniser_kind]):
        has_seen, has_unseen = ((True, False), (False, True), (True, True))[gallery_index % 3]
        is_enrolled = np.zeros(len(labels), bool)
        if has_unseen:
            for label in rng.permutation(np.unique(labels[is_unseen]))[: rng.integers(2, 9)]:
                ids = rng.permutation(np.unique(encounter_ids[labels == label]))
                is_enrolled |= np.isin(encounter_ids, ids[: len(ids) // 2])
        is_query = (is_unseen & ~is_enrolled) | (is_held_out & has_seen)
        is_enrolled |= ~is_unseen & ~is_held_out & has_seen
        max_faces = rng.choice([2, 6, 60, 60])
        gallery = [
            rng.permutation(np.flatnonzero(is_enrolled & (labels == label)))[:max_faces]
            for label in np.unique(labels)
        ]
        tracks = split_into_tracks(np.flatnonzero(is_query), encounter_ids)
        tracks = [track for track in tracks if len(track) >= 3]
        tracks = [tracks[index] for index in rng.permutation(len(tracks))[:20]]
        tracks = [track[:1] if rng.random() < 0.2 else track for track in tracks]  # single photos
        yield from score_queries(trainer.score_fold, np.concatenate(gallery), tracks, labels)


@click.command(help=__doc__)
@click.argument("data_directory", type=PATH)
@click.argument("embedder_path", type=PATH)
def main(data_directory: Path, embedder_path: Path) -> None:
    table_path, errors = data_directory / "ctai/faces.csv", ErrorReporter()
    photos = list_photos(table_path, errors, ["split=train"])
    extractor = FaceExtractor(cropped=True, min_quality=enrolment.MIN_QUALITY)
    faces = enrolment.select_gallery_faces(extractor.extract_faces(photos, errors).faces)
    for recogniser_kind, scoring_kind in (("neural", "cohort"), ("classic", "classic")):
        trials = list(generate_trials(faces, recogniser_kind, Embedder(embedder_path.read_bytes())))
        weighting = fit_weighting_to_trials(trials)
        calibration = update_calibration(
            Calibration(1, 0), trials, weighting, prior_weight_tracks=0
        )
        save_prior(scoring_kind, Prior(weighting, calibration, _MIN_COMMUNITY_SIZE))


if __name__ == "__main__":
    main()
