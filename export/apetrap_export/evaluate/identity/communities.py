"""Sample communities from cached embeddings of individuals that a network was not trained on."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from apetrap.arrays import Floats, Integers, Strings
from apetrap.errors import ErrorHandler
from apetrap.faces.sample import MAX_SAMPLES
from apetrap.identity.embedder import Embedder
from apetrap.identity.gallery import ScoreNormalisation
from apetrap.settings import FaceSettings
from apetrap_export.datasets.faces import FaceExtractor
from apetrap_export.datasets.photos import list_photos
from apetrap_export.enrol.calibration import Prior, calibrate_gallery
from apetrap_export.enrol.cross_validation import (
    Trial,
    cross_validate,
    score_queries,
    split_into_tracks,
)
from apetrap_export.enrol.enrolment import MAX_FACES_PER_INDIVIDUAL, MIN_QUALITY
from apetrap_export.enrol.neural import create_fold_scorer, precompute_embeddings
from apetrap_export.enrol.outcomes import OutcomeRates, measure_outcomes
from apetrap_export.evaluate.identity.metrics import MIN_TRACK_LENGTH, Proportion

SITES = ("ctai", "czoo")
# 22 of C-Tai's individuals with two or more encounters, and every second one of C-Zoo's.
HELD_OUT_INDIVIDUALS = (
    "Akwaba,Caramel,Celine,Kaos,Mandy,Oscar,Romario,Rubra,Wapi,Woodstock,Wala,Louise,"
    "Kuba,Olivia,Gogol,Kabisha,Ibrahim,Sagu,Inousha,Totem,Besar,Margot,Alex,Annett,"
    "Corrie,Frodo,Jahaga,Kofi,Natascha,Sandra"
)
FACE_COUNTS = (3, 5, 20, MAX_FACES_PER_INDIVIDUAL)
_MAX_QUERY_FACES_PER_ENCOUNTER = 3 * MAX_SAMPLES
"""Otherwise a few long encounters would dominate every figure."""


class EmbeddingCache(NamedTuple):
    """One row per face, in frame order, except in `whitening`."""

    embeddings: Floats
    qualities: Floats
    individuals: Strings
    encounters: Strings
    sites: Strings
    whitening: Floats

    @classmethod
    def load(cls, path: Path) -> Self:
        with np.load(path) as arrays:
            return cls(**arrays)

    @classmethod
    def compute(cls, data_directory: Path, embedder: Embedder, on_error: ErrorHandler) -> Self:
        """Embed the held-out individuals that `embedder` never saw, except in `test` rows."""
        names = set(HELD_OUT_INDIVIDUALS.split(",")) - set(embedder.metadata.training_names)
        extractor, rows = FaceExtractor(True, FaceSettings().min_quality), []
        for site in SITES:
            photos = list_photos(data_directory / site / "faces.csv", on_error, ["split!=test"])
            photos = [photo for photo in photos if photo.individual in names]
            rows += [(face, site) for face in extractor.extract_faces(photos, on_error).faces]
        samples = [face.sample for face, _ in rows]
        precompute_embeddings(embedder, samples)
        columns = (
            (face.sample.quality, face.individual, face.encounter, site) for face, site in rows
        )
        qualities, individuals, encounters, sites = map(np.array, zip(*columns, strict=True))
        embeddings, whitening = embedder.embed(samples), embedder.metadata.whitening
        return cls(embeddings, qualities, individuals, encounters, sites, whitening)

    def list_names(self, sites: Sequence[str]) -> list[str]:
        return sorted(set(self.individuals[np.isin(self.sites, sites)].tolist()))

    @property
    def normalisation(self) -> ScoreNormalisation:
        return ScoreNormalisation("whitening", self.whitening)

    @property
    def labels(self) -> Integers:
        return np.unique(self.individuals, return_inverse=True)[1]

    @property
    def encounter_ids(self) -> Integers:
        return np.unique(self.encounters, return_inverse=True)[1]


class Community(NamedTuple):
    """Row indices into an EmbeddingCache. No encounter is on both sides."""

    gallery: Integers
    tracks: list[Integers]
    """Of the enrolled individuals, and of all other candidates as strangers."""


def sample_community(
    cache: EmbeddingCache,
    names: Sequence[str],
    individual_count: int,
    face_count: int | None,
    rng: np.random.Generator,
) -> Community:
    """Enrol `individual_count` of `names`, each with `face_count` faces of half its encounters."""
    encounter_ids, gallery = cache.encounter_ids, []
    # C-Zoo's gap frames only separate the two halves of an individual's frames.
    is_query = np.isin(cache.individuals, names) & ~np.strings.endswith(cache.encounters, "-gap")
    for name in rng.permutation(names)[:individual_count]:
        ids = rng.permutation(np.unique(encounter_ids[is_query & (cache.individuals == name)]))
        is_enrolled = np.isin(encounter_ids, ids[: max(len(ids) // 2, 1)])
        is_query &= ~is_enrolled
        indices = rng.permutation(np.flatnonzero(is_enrolled & (cache.qualities >= MIN_QUALITY)))
        gallery.append(indices[: face_count or MAX_FACES_PER_INDIVIDUAL])
    queries = [
        np.flatnonzero(encounter_ids == encounter_id)[:_MAX_QUERY_FACES_PER_ENCOUNTER]
        for encounter_id in np.unique(encounter_ids[is_query])
    ]
    tracks = split_into_tracks(np.concatenate(queries), encounter_ids)
    return Community(
        np.sort(np.concatenate(gallery)), [row for row in tracks if len(row) >= MIN_TRACK_LENGTH]
    )


def score_community(
    cache: EmbeddingCache, community: Community, has_encounters: bool
) -> tuple[list[Trial], list[Trial]]:
    """Return the trials that enrolment sees within the gallery, and those of the query tracks."""
    labels, gallery = cache.labels, community.gallery
    score_fold = create_fold_scorer(cache.embeddings, cache.qualities, labels, cache.normalisation)
    gallery_trials = cross_validate(
        lambda enrolled, queries: score_fold(gallery[enrolled], gallery[queries]),
        np.unique(labels[gallery], return_inverse=True)[1],
        cache.encounter_ids[gallery] if has_encounters else gallery,
        min_individuals=1,
    )
    return gallery_trials, list(score_queries(score_fold, gallery, community.tracks, labels))


def measure_community(
    cache: EmbeddingCache, community: Community, has_encounters: bool, prior: Prior
) -> OutcomeRates:
    gallery_trials, query_trials = score_community(cache, community, has_encounters)
    labels = np.unique(cache.labels[community.gallery], return_inverse=True)[1]
    calibrated = calibrate_gallery(gallery_trials, labels, prior, False, has_encounters)
    return measure_outcomes(query_trials, *calibrated)


def summarise_communities(rates: Sequence[float]) -> Proportion:
    """Return the mean, and the range that holds 90% of the communities. NaN is ignored."""
    low, high = np.nanpercentile(rates, [5, 95])
    return Proportion(float(np.nanmean(rates)), float(low), float(high))
