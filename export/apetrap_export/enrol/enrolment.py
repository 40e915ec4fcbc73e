"""Build a calibrated recogniser from labelled faces."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain, zip_longest
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from apetrap.arrays import Integers
from apetrap.errors import InputError
from apetrap.identity.embedder import Embedder
from apetrap.identity.recogniser import Calibration, Recogniser
from apetrap_export.datasets.faces import LabelledFace
from apetrap_export.enrol.calibration import (
    MIN_ENCOUNTER_FRACTION,
    Prior,
    calibrate_gallery,
    find_training_bias,
    load_prior,
    select_scoring,
)
from apetrap_export.enrol.cross_validation import Trial, cross_validate
from apetrap_export.enrol.neural import NeuralTrainer

if TYPE_CHECKING:
    from apetrap_export.enrol.classic import ClassicTrainer

MIN_QUALITY = 0.08
"""Higher than for tracks: a blurred gallery face matches any blurred query."""
MAX_FACES_PER_INDIVIDUAL = 60
MAX_INDIVIDUALS = {"neural": 2000, "classic": 150}
_MIN_CLASSIC_INDIVIDUALS_TO_NAME = 5
_MISSING_ENCOUNTERS_REASON = (
    "photos taken moments apart may be on both sides; give their encounters"
)


@dataclass(frozen=True)
class Enrolment:
    faces: list[LabelledFace]
    labels: Integers
    encounter_ids: Integers
    recogniser: Recogniser
    prior: Prior
    trials: list[Trial]
    optimism_reason: str | None
    """Why `trials` overestimate field accuracy, if they do."""
    is_rank_only: bool


def check_individual_count(names: set[str], recogniser_kind: str, source: Path) -> None:
    if len(names) > (limit := MAX_INDIVIDUALS[recogniser_kind]):
        raise InputError(
            f"{source}: {len(names):,} individuals exceed the {recogniser_kind} recogniser's"
            f" limit of {limit:,}"
        )


def enrol_faces(
    faces: Sequence[LabelledFace], recogniser_kind: str, embedder: Embedder
) -> Enrolment:
    faces, is_neural = select_gallery_faces(faces), recogniser_kind == "neural"
    names, labels, encounter_ids = encode_labels(faces)
    trainer, prior = create_trainer(recogniser_kind, embedder, faces, names, labels)
    trials = cross_validate(trainer.score_fold, labels, encounter_ids, trainer.min_individuals)

    training_bias = find_training_bias(embedder.metadata, names) if is_neural else None
    has_encounters = sum(bool(face.encounter) for face in faces) >= MIN_ENCOUNTER_FRACTION * len(
        faces
    )
    optimism_reason = training_bias or (None if has_encounters else _MISSING_ENCOUNTERS_REASON)
    weighting, calibration = calibrate_gallery(
        trials, labels, prior, bool(training_bias), has_encounters
    )
    if is_rank_only := not is_neural and len(names) < _MIN_CLASSIC_INDIVIDUALS_TO_NAME:
        # Classic scores are relative: with few classes, an unknown face scores high for one.
        calibration = Calibration(calibration.slope, min(calibration.offset, 0.0))
    recogniser = Recogniser(names, trainer.build_classifier(), weighting, calibration)
    return Enrolment(
        faces, labels, encounter_ids, recogniser, prior, trials, optimism_reason, is_rank_only
    )


def create_trainer(
    recogniser_kind: str,
    embedder: Embedder,
    faces: Sequence[LabelledFace],
    names: Sequence[str],
    labels: Integers,
) -> tuple[NeuralTrainer | ClassicTrainer, Prior]:
    samples = [face.sample for face in faces]
    if recogniser_kind == "neural":
        normalisation, prior = select_scoring(embedder.metadata, names)
        return NeuralTrainer(embedder, samples, labels, normalisation), prior
    if labels.max() == 0:
        raise InputError("the classic recogniser needs at least two individuals")
    from apetrap_export.enrol.classic import ClassicTrainer

    return ClassicTrainer(samples, labels), load_prior("classic")


def encode_labels(faces: Sequence[LabelledFace]) -> tuple[list[str], Integers, Integers]:
    """Return the sorted names, and each face's integer label and encounter id."""
    names = sorted({face.individual for face in faces})
    labels = {name: label for label, name in enumerate(names)}
    ids: dict[tuple[str, object], int] = {}
    encounter_ids = [
        ids.setdefault((face.individual, face.encounter or face.photo.path), len(ids))
        for face in faces
    ]
    return names, np.array([labels[face.individual] for face in faces]), np.array(encounter_ids)


def select_gallery_faces(faces: Sequence[LabelledFace]) -> list[LabelledFace]:
    """Select each individual's best faces, round-robin over encounters; keep the input order."""
    groups: dict[str, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    for index in sorted(range(len(faces)), key=lambda index: -faces[index].sample.quality):
        groups[faces[index].individual][faces[index].encounter].append(index)
    indices: list[int] = []
    for encounters in groups.values():
        indices += interleave_encounters(encounters.values())[:MAX_FACES_PER_INDIVIDUAL]
    return [faces[index] for index in sorted(indices)]


def interleave_encounters[T](encounters: Iterable[Sequence[T]]) -> list[T]:
    return [item for item in chain.from_iterable(zip_longest(*encounters)) if item is not None]
