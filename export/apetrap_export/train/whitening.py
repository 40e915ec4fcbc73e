"""The two linear maps that let a trained network compare individuals that it never saw."""

from collections.abc import Sequence

import numpy as np
import torch
from msgspec.structs import replace

from apetrap.arrays import Floats
from apetrap.identity.embedder import EmbedderMetadata
from apetrap.identity.scores import normalise_rows
from apetrap_export.datasets.faces import LabelledFace
from apetrap_export.train.embedder_network import EMBEDDING_SIZE, EmbedderNetwork

MAX_WHITENING_FACES = 1200
# Fractions of the mean eigenvalue that are added to each eigenvalue.
_HEAD_SHRINKAGE = 0.5
_SCORE_SHRINKAGE = 0.25


def whiten_head(network: EmbedderNetwork, faces: Sequence[LabelledFace]) -> Floats:
    """Replace the trained head, which overfits its individuals, by within-class whitening.

    Return the embeddings of `faces` under the new head.
    """
    features = network.extract_features([face.sample.crop for face in faces]).numpy()
    mean, variance = features.mean(0), features.var(0) + 1e-5
    features = (features - mean) / np.sqrt(variance)
    residuals, names = features.astype(float), np.array([face.individual for face in faces])
    for name in np.unique(names):
        residuals[names == name] -= residuals[names == name].mean(0)
    variances, axes = np.linalg.eigh(np.cov(residuals.T))
    whitening = axes / np.sqrt(variances + _HEAD_SHRINKAGE * variances.mean() + 1e-9)
    components = np.linalg.eigh(np.cov((features @ whitening).T))[1][:, ::-1][:, :EMBEDDING_SIZE]
    projection = whitening @ components
    state = {"0.running_mean": mean, "0.running_var": variance, "1.weight": projection.T}
    network.head.load_state_dict({key: torch.tensor(state[key]) for key in state}, strict=False)
    return normalise_rows(features @ projection)


def add_whitening(metadata: EmbedderMetadata, embeddings: Floats) -> EmbedderMetadata:
    """Fit the gallery's whitening to the second moments of the training faces' `embeddings`."""
    moments, axes = np.linalg.eigh(embeddings.T @ embeddings / len(embeddings))
    whitening = axes / np.sqrt(moments / moments.mean() + _SCORE_SHRINKAGE)
    rows = [row.tobytes() for row in whitening.astype("<f2")]
    return replace(metadata, whitening_float16=rows)
