"""The neural classifier: normalised cosine similarity to the enrolled embeddings."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from apetrap.arrays import Floats, Integers
from apetrap.faces.sample import FaceSample
from apetrap.identity.embedder import Embedder
from apetrap.identity.scores import FrameScores, get_top_two, normalise_rows, sum_rows_by_label

_GALLERY_TOP_K = 3
_COHORT_TOP_K = 20
_QUERY_COHORT_WEIGHT = 0.5
_CENTROID_COHORT_WEIGHT = 0.3


class ScoreNormalisation(NamedTuple):
    kind: Literal["whitening", "cohort"]
    array: Floats
    """A square matrix, or one embedding per unlabelled face."""


class WhitenedGallery:
    """Whitening damps the directions in which many faces agree, such as age and site."""

    def __init__(self, embeddings: Floats, labels: Integers, whitening: Floats) -> None:
        self._whitening = whitening.astype(np.float32)
        sums = sum_rows_by_label(normalise_rows(embeddings @ self._whitening), labels)
        self._centroids = normalise_rows(sums)

    def score_embeddings(self, embeddings: Floats, qualities: Floats) -> FrameScores:
        whitened = normalise_rows(embeddings @ self._whitening)
        return _create_frame_scores(whitened @ self._centroids.T, qualities, whitened)


class CohortGallery:
    """Subtracts the similarity to unlabelled faces. For individuals that the network knows."""

    def __init__(self, embeddings: Floats, labels: Integers, cohort: Floats) -> None:
        self._embeddings = embeddings[np.argsort(labels, kind="stable")].astype(np.float32)
        self._cohort = cohort.astype(np.float32)
        counts = np.bincount(labels)
        starts = np.cumsum(counts) - counts
        self._centroids = normalise_rows(np.add.reduceat(self._embeddings, starts))
        # Row indices per individual, padded with an index whose similarity will be the minimum.
        offsets = np.arange(max(int(counts.max()), _GALLERY_TOP_K))
        self._indices = np.where(offsets < counts[:, None], starts[:, None] + offsets, len(labels))
        self._neighbour_counts = np.minimum(counts, _GALLERY_TOP_K)
        self._centroid_cohort_similarity = self.compute_cohort_similarity(self._centroids)

    def score_embeddings(self, embeddings: Floats, qualities: Floats) -> FrameScores:
        scores = (
            self.compute_similarities(embeddings)
            - _QUERY_COHORT_WEIGHT * self.compute_cohort_similarity(embeddings)[:, None]
            - _CENTROID_COHORT_WEIGHT * self._centroid_cohort_similarity
        )
        return _create_frame_scores(scores, qualities, embeddings)

    def compute_similarities(self, embeddings: Floats) -> Floats:
        """Average the similarity to each individual's 3 nearest faces and to its centroid."""
        shifted = np.pad(embeddings @ self._embeddings.T + 1, ((0, 0), (0, 1)))
        nearest = np.partition(shifted[:, self._indices], -_GALLERY_TOP_K)[..., -_GALLERY_TOP_K:]
        nearest_mean = nearest.sum(2) / self._neighbour_counts - 1
        return np.asarray((nearest_mean + embeddings @ self._centroids.T) / 2)

    def compute_cohort_similarity(self, embeddings: Floats) -> Floats:
        """Return each embedding's mean cosine similarity to its 20 nearest cohort embeddings."""
        return np.asarray(np.sort(embeddings @ self._cohort.T)[:, -_COHORT_TOP_K:].mean(1))


def create_gallery(
    embeddings: Floats, labels: Integers, normalisation: ScoreNormalisation
) -> WhitenedGallery | CohortGallery:
    """`labels` are individual indices from 0."""
    gallery_type = WhitenedGallery if normalisation.kind == "whitening" else CohortGallery
    return gallery_type(embeddings, labels, normalisation.array)


def _create_frame_scores(scores: Floats, qualities: Floats, embeddings: Floats) -> FrameScores:
    first, second = get_top_two(scores)
    return FrameScores(scores, np.column_stack([first, first - second, qualities]), embeddings)


@dataclass(frozen=True)
class NeuralClassifier:
    embedder: Embedder
    embeddings: Floats
    labels: Integers
    normalisation: ScoreNormalisation

    @cached_property
    def _gallery(self) -> WhitenedGallery | CohortGallery:
        return create_gallery(self.embeddings, self.labels, self.normalisation)

    def score_samples(self, samples: Sequence[FaceSample]) -> FrameScores:
        qualities = np.array([sample.quality for sample in samples])
        return self._gallery.score_embeddings(self.embedder.embed(samples), qualities)
