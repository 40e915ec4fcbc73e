"""Split labelled faces into a gallery and queries, then score the queries as tracks."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import compress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from apetrap.arrays import Image
from apetrap.errors import ErrorHandler, InputError
from apetrap.faces.detector import Detector
from apetrap.faces.quality import assess_quality
from apetrap.faces.sample import FaceSample
from apetrap.identity.embedder import Embedder
from apetrap.identity.recogniser import Recogniser
from apetrap.imaging import scale_image
from apetrap_export.augmentation import add_motion_blur, convert_to_grey
from apetrap_export.datasets.faces import FaceExtractor, LabelledFace
from apetrap_export.datasets.photos import list_photos
from apetrap_export.enrol import enrolment
from apetrap_export.enrol.cross_validation import UNKNOWN_LABEL, split_into_tracks
from apetrap_export.enrol.neural import precompute_embeddings
from apetrap_export.evaluate.identity.metrics import (
    IdentityMetrics,
    QualityMeasures,
    Query,
    compute_metrics,
)
from apetrap_export.evaluate.identity.paper_quality import fit_paper_quality

_DEGRADATIONS: dict[str, Callable[[Image], Image]] = {
    "grey": convert_to_grey,
    "48px": lambda image: scale_image(image, min(48 / max(image.shape), 1)),
    "motion-blur": lambda image: add_motion_blur(image, 0.08 * image.shape[1], 0),
}


class DatasetSplit(NamedTuple):
    source: Path
    gallery: list[LabelledFace]
    queries: list[LabelledFace]


def load_split(
    source: Path,
    cropped: bool,
    where: Sequence[str],
    split_column: str | None,
    unknown_names: Sequence[str],
    on_error: ErrorHandler,
) -> DatasetSplit:
    """Split by `split_column`, else by encounter. All faces of `unknown_names` become queries."""

    def load_faces(*filters: str) -> list[LabelledFace]:
        photos = list_photos(source, on_error, [*where, *filters])
        if faces := FaceExtractor(cropped, min_quality=0).extract_faces(photos, on_error).faces:
            return faces
        raise InputError(f"{source}: contains no usable labelled face")

    if split_column:
        gallery, queries = load_faces(f"{split_column}=train"), load_faces(f"{split_column}=test")
    else:
        gallery, queries = _split_by_encounter(load_faces())
    unknown_keys = {name.strip().casefold() for name in unknown_names} - {""}
    if missing := unknown_keys - {face.individual.casefold() for face in gallery + queries}:
        raise InputError(
            f"{source}: has no individual named {', '.join(sorted(missing))} (from --strangers)"
        )
    queries += [face for face in gallery if face.individual.casefold() in unknown_keys]
    gallery = [
        face
        for face in gallery
        if face.individual.casefold() not in unknown_keys
        and face.sample.quality >= enrolment.MIN_QUALITY
    ]
    if not {face.individual for face in gallery} & {face.individual for face in queries}:
        raise InputError(
            f"{source}: no individual has both gallery and test faces; each needs two encounters"
        )
    return DatasetSplit(source, gallery, queries)


def evaluate_recognisers(
    split: DatasetSplit, recogniser_kinds: Sequence[str], embedder: Embedder, degraded: bool
) -> Iterator[IdentityMetrics]:
    """Yield the metrics of each recogniser under each image condition."""
    source, gallery, queries = split
    quality_measures = _create_quality_measures(gallery)
    conditions = {"as given": queries}
    if degraded:
        conditions |= {name: _degrade_faces(queries, name) for name in _DEGRADATIONS}
    for kind in recogniser_kinds:
        enrolment.check_individual_count({face.individual for face in gallery}, kind, source)
        recogniser = enrolment.enrol_faces(gallery, kind, embedder).recogniser
        for condition, faces in conditions.items():
            if kind == "neural":
                precompute_embeddings(embedder, [face.sample for face in faces])
            measures = quality_measures if faces is queries else {}
            yield compute_metrics(
                recogniser, kind, condition, list(_score_tracks(recogniser, faces)), measures
            )


def get_bias_warnings(
    queries: Sequence[LabelledFace], recogniser_kinds: Sequence[str], embedder: Embedder
) -> list[str]:
    warnings = []
    trained_names = {face.individual for face in queries} & set(embedder.metadata.training_names)
    if trained_names and "neural" in recogniser_kinds:
        warnings.append(
            f"The network was trained on {len(trained_names)} of these individuals."
            " Its accuracy is lower on individuals outside its training set."
        )
    if not all(face.encounter for face in queries):
        warnings.append("Encounters are not given, so near-duplicates may inflate the accuracy.")
    return warnings


def _split_by_encounter(
    faces: Sequence[LabelledFace],
) -> tuple[list[LabelledFace], list[LabelledFace]]:
    """Hold out every second encounter of each individual."""
    _, labels, encounter_ids = enrolment.encode_labels(faces)
    test_ids = [np.unique(encounter_ids[labels == label])[1::2] for label in np.unique(labels)]
    is_test = np.isin(encounter_ids, np.concatenate(test_ids))
    return list(compress(faces, ~is_test)), list(compress(faces, is_test))


def _degrade_faces(faces: Sequence[LabelledFace], condition: str) -> list[LabelledFace]:
    """Recompute landmarks and quality after the degradation, so their errors are included."""
    detector, degrade_image = Detector(), _DEGRADATIONS[condition]
    crops = (detector.create_crop(degrade_image(face.sample.crop.pixels)) for face in faces)
    return [
        replace(face, sample=FaceSample.from_crop(crop))
        for face, crop in zip(faces, crops, strict=True)
    ]


def _score_tracks(recogniser: Recogniser, faces: Sequence[LabelledFace]) -> Iterator[Query]:
    labels = {name: label for label, name in enumerate(recogniser.names)}
    encounter_ids = enrolment.encode_labels(faces)[2]
    for indices in split_into_tracks(np.arange(len(faces)), encounter_ids):
        samples = [faces[index].sample for index in indices]
        label = labels.get(faces[indices[0]].individual, UNKNOWN_LABEL)
        frame_scores = recogniser.classifier.score_samples(samples)
        yield Query(samples, frame_scores, label, encounter_ids[indices[0]])


def _create_quality_measures(gallery: Sequence[LabelledFace]) -> QualityMeasures:
    measures: QualityMeasures = {"default": assess_quality}
    if paper_quality := fit_paper_quality(gallery):
        measures["paper's"] = paper_quality.assess_crop
    return measures
