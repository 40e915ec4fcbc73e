"""Embed a gallery for the neural recogniser."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from apetrap.arrays import Floats, Integers
from apetrap.errors import InputError, raise_error
from apetrap.faces.sample import FaceSample
from apetrap.identity.embedder import Embedder
from apetrap.identity.gallery import NeuralClassifier, ScoreNormalisation, create_gallery
from apetrap.identity.scores import FrameScores
from apetrap.parallel import map_in_threads
from apetrap_export.enrol.cross_validation import FoldScorer


def load_embedder(path: Path | None) -> Embedder:
    if path is None:
        return Embedder()
    model_bytes = path.read_bytes()
    embedder = Embedder(model_bytes)
    try:
        if model_bytes and embedder.metadata.cohort_int8:
            return embedder
    except Exception as error:  # onnxruntime's errors have no narrower base class
        raise InputError(f"{path}: corrupt, or not from `apetrap train embedder`") from error
    raise InputError(f"{path}: the file is empty")


def precompute_embeddings(embedder: Embedder, samples: Sequence[FaceSample]) -> None:
    """Fill each sample's cached embedding, in parallel."""
    list(map_in_threads(lambda sample: embedder.embed([sample]), samples, "embedding", raise_error))


class NeuralTrainer:
    min_individuals = 1

    def __init__(
        self,
        embedder: Embedder,
        samples: Sequence[FaceSample],
        labels: Integers,
        normalisation: ScoreNormalisation,
    ) -> None:
        precompute_embeddings(embedder, samples)
        # Round to the bundle's float16, so that cross-validation measures the deployed gallery.
        self._embeddings = embedder.embed(samples).astype(np.float16).astype(np.float32)
        self._embedder, self._labels = embedder, labels
        self._normalisation = normalisation
        qualities = np.array([sample.quality for sample in samples])
        self.score_fold = create_fold_scorer(
            self._embeddings, qualities, labels, self._normalisation
        )

    def build_classifier(self) -> NeuralClassifier:
        return NeuralClassifier(self._embedder, self._embeddings, self._labels, self._normalisation)


def create_fold_scorer(
    embeddings: Floats, qualities: Floats, labels: Integers, normalisation: ScoreNormalisation
) -> FoldScorer:
    def score_fold(gallery_indices: Integers, query_indices: Integers) -> FrameScores:
        fold_labels = np.unique(labels[gallery_indices], return_inverse=True)[1]
        gallery = create_gallery(embeddings[gallery_indices], fold_labels, normalisation)
        return gallery.score_embeddings(embeddings[query_indices], qualities[query_indices])

    return score_fold
