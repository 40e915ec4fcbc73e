"""Fine-tune an embedder on a community, and measure the resulting shift in impostor scores.

Training on a few individuals moves every embedding towards one of them. Without the correction
for that shift, the false accept rate is 25-50%.
"""

import logging
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace

import numpy as np
import torch

from apetrap.arrays import Booleans, Floats
from apetrap.errors import InputError
from apetrap.identity.embedder import Embedder, EmbedderMetadata
from apetrap.identity.gallery import CohortGallery
from apetrap.identity.recogniser import aggregate_scores
from apetrap.identity.scores import normalise_rows
from apetrap_export.datasets.faces import LabelledFace
from apetrap_export.enrol.cross_validation import split_into_tracks
from apetrap_export.train.embedder import sample_faces, train_embedder
from apetrap_export.train.embedder_io import load_from_onnx
from apetrap_export.train.embedder_network import EmbedderNetwork
from apetrap_export.train.loop import TrainingConfig

logger = logging.getLogger(__name__)
# Averaging with the base weights retains the rank-1 gain and halves the impostor score shift.
_BASE_WEIGHT = 0.5
_IMPOSTOR_QUANTILE = 0.9
_MAX_PROBE_FACES = 500
_HOLDOUT_CHECKPOINT_SUFFIX = ".rehearsal.checkpoint"  # a stored name: interrupted runs resume by it


def fine_tune_embedder(
    base: Embedder, faces: Sequence[LabelledFace], config: TrainingConfig
) -> tuple[EmbedderNetwork, EmbedderMetadata]:
    probes = sample_faces(faces, _MAX_PROBE_FACES, config.seed)
    names = sorted({face.individual for face in probes})
    if len(names) < 3:
        raise InputError(f"fine-tuning needs usable faces of 3 individuals, not {len(names)}")
    crops, base_cohort = [face.sample.crop for face in probes], base.metadata.cohort
    base_model = load_from_onnx(base.model_bytes)
    base_embeddings = base_model.embed_crops(crops)

    logger.info("Training on half of the individuals, to measure the scores of the other half")
    training_names = set(names[::2])
    checkpoint_path = config.checkpoint_path.with_suffix(_HOLDOUT_CHECKPOINT_SUFFIX)
    holdout_model = _train_copy(
        base_model,
        [face for face in faces if face.individual in training_names],
        replace(config, checkpoint_path=checkpoint_path),
    )
    embeddings = holdout_model.embed_crops(crops)
    is_training = np.array([face.individual in training_names for face in probes])
    cohort = _project_cohort(base_cohort, base_embeddings[is_training], embeddings[is_training])
    score_shift = _compute_impostor_quantile(probes, is_training, embeddings, cohort)
    score_shift -= _compute_impostor_quantile(probes, is_training, base_embeddings, base_cohort)

    logger.info("Training on all individuals")
    model = _train_copy(base_model, faces, config)
    return model, EmbedderMetadata.from_cohort(
        {*base.metadata.training_names, *(face.individual for face in faces)},
        _project_cohort(base_cohort, base_embeddings, model.embed_crops(crops)),
        base.metadata.impostor_score_shift + max(score_shift, 0.0),
    )


def _train_copy(
    base_model: EmbedderNetwork, faces: Sequence[LabelledFace], config: TrainingConfig
) -> EmbedderNetwork:
    model = deepcopy(base_model)
    train_embedder(model, faces, config)
    with torch.no_grad():
        for weights, base_weights in zip(model.parameters(), base_model.parameters(), strict=True):
            weights.lerp_(base_weights, _BASE_WEIGHT)
    return model


def _compute_impostor_quantile(
    faces: Sequence[LabelledFace], is_enrolled: Booleans, embeddings: Floats, cohort: Floats
) -> float:
    """Return a high quantile of the unenrolled tracks' top scores against the enrolled faces."""
    names = np.array([face.individual for face in faces])
    labels = np.unique(names[is_enrolled], return_inverse=True)[1]
    gallery = CohortGallery(embeddings[is_enrolled], labels, cohort)
    keys = [f"{face.individual}/{face.encounter or index}" for index, face in enumerate(faces)]
    encounter_ids = np.unique(keys, return_inverse=True)[1]
    top_scores = []
    for track in split_into_tracks(np.flatnonzero(~is_enrolled), encounter_ids):
        frame_scores = gallery.score_embeddings(embeddings[track], np.ones(len(track)))
        top_scores.append(aggregate_scores(frame_scores, None).max())
    return float(np.quantile(top_scores, _IMPOSTOR_QUANTILE))


def _project_cohort(cohort: Floats, source: Floats, target: Floats) -> Floats:
    """Apply the ridge regression from `source` to `target`: the cohort's images are not stored."""
    gram = source.T @ source + (1 + len(source) / 50) * np.eye(source.shape[1])
    return normalise_rows(cohort + cohort @ np.linalg.solve(gram, source.T @ (target - source)))
