"""Train the embedder with a cosine-margin classification loss."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import cv2
import numpy as np
import torch
from torch import Tensor, nn

from apetrap.arrays import Floats, Image
from apetrap.faces.alignment import compute_alignment, warp_image
from apetrap.faces.face import Crop
from apetrap_export import augmentation
from apetrap_export.datasets.faces import LabelledFace
from apetrap_export.train.embedder_network import (
    EMBEDDING_SIZE,
    FROZEN_BLOCK_COUNT,
    SIDE_PX,
    EmbedderNetwork,
)
from apetrap_export.train.loop import TrainingConfig, select_device, train_network

_COSINE_SCALE = 20.0
_COSINE_MARGIN = 0.25
_TOP_BLOCK_RATE = 1e-4
_FINE_TUNING_RATE = 2e-5
_RATE_DECAY_PER_BLOCK = 0.88
# Patch dropout, to 52 of 88, nearly doubles throughput and simulates occlusion.
_SAMPLED_PATCH_COUNT = 52
_NO_DROPOUT_STEP_FRACTION = 0.08


class _CosineMarginLoss(nn.Module):
    """The embedder with one weight vector per individual. Attribute names are checkpoint keys."""

    def __init__(self, embedder: EmbedderNetwork, directions: Tensor) -> None:
        super().__init__()
        self.embedder = embedder
        self.directions = nn.Parameter(directions)

    def forward(self, faces: Tensor, labels: Tensor, patch_count: int | None) -> Tensor:
        cosines = self.embedder(faces, patch_count) @ nn.functional.normalize(self.directions).T
        margins = _COSINE_MARGIN * nn.functional.one_hot(labels, len(self.directions))
        return nn.functional.cross_entropy(_COSINE_SCALE * (cosines - margins), labels)


def train_embedder(
    embedder: EmbedderNetwork, faces: Sequence[LabelledFace], config: TrainingConfig
) -> None:
    torch.manual_seed(config.seed)
    device, probabilities = select_device(), _compute_sampling_probabilities(faces)
    labels = np.unique([face.individual for face in faces], return_inverse=True)[1]

    def load_batch(indices: Iterable[np.integer], rng: np.random.Generator) -> Tensor:
        images = [_augment_crop(faces[int(index)].sample.crop, rng) for index in indices]
        return torch.from_numpy(np.stack(images)).to(device)

    # Initialise each class weight to its mean embedding, so that early gradients are informative.
    rng = np.random.default_rng(config.seed)
    directions = torch.zeros(len(set(labels)), EMBEDDING_SIZE)
    embedder.to(device).train()
    if not config.checkpoint_path.exists():
        with torch.no_grad():
            for _ in range(min(8, config.step_count)):
                indices = [rng.choice(np.flatnonzero(labels == label)) for label in set(labels)]
                directions += embedder(load_batch(indices, rng), _SAMPLED_PATCH_COUNT).cpu()
    model = _CosineMarginLoss(embedder, nn.functional.normalize(directions)).to(device)

    def compute_loss(step: int, rng: np.random.Generator) -> Tensor:
        indices = rng.choice(len(faces), config.batch_size, p=probabilities)
        has_dropout = step < (1 - _NO_DROPOUT_STEP_FRACTION) * config.step_count
        images, targets = load_batch(indices, rng), torch.from_numpy(labels[indices]).to(device)
        loss: Tensor = model(images, targets, _SAMPLED_PATCH_COUNT if has_dropout else None)
        return loss

    digest = hashlib.sha256(labels.tobytes() + probabilities.tobytes()).hexdigest()
    train_network(model, _group_parameters(model), compute_loss, config, digest)
    embedder.cpu()


def sample_faces(faces: Sequence[LabelledFace], max_count: int, seed: int) -> list[LabelledFace]:
    rng, probabilities = np.random.default_rng(seed), _compute_sampling_probabilities(faces)
    indices = rng.choice(len(faces), min(len(faces), max_count), replace=False, p=probabilities)
    return [faces[index] for index in indices.tolist()]


def _compute_sampling_probabilities(faces: Sequence[LabelledFace]) -> Floats:
    """Weight each encounter by the square root of its face count: its faces are near-duplicates."""
    counts = Counter((face.individual, face.encounter) for face in faces)
    weights = np.array([counts[face.individual, face.encounter] ** -0.5 for face in faces])
    return np.asarray(weights / weights.sum())


def _group_parameters(model: _CosineMarginLoss) -> list[dict[str, Any]]:
    blocks = list(model.embedder.blocks.children())[FROZEN_BLOCK_COUNT:]
    top_rate = _FINE_TUNING_RATE if model.embedder.is_head_frozen else _TOP_BLOCK_RATE
    return [
        {"params": [model.directions], "lr": 2e-3, "weight_decay": 0.0},
        {"params": list(model.embedder.head.parameters()), "lr": 4e-4},
        *(
            {"params": list(block.parameters()), "lr": top_rate * _RATE_DECAY_PER_BLOCK**depth}
            for depth, block in enumerate(reversed(blocks))
        ),
    ]


def _augment_crop(crop: Crop, rng: np.random.Generator) -> Image:
    pixels = augmentation.jitter_colour(crop.pixels, rng, strength=0.9)
    if rng.random() < 0.4:
        pixels = augmentation.add_shadows(pixels, rng)
    if rng.random() < 0.15:
        pixels = augmentation.simulate_infrared(pixels, rng)
    if rng.random() < 0.1:
        length_px = rng.uniform(0.02, 0.07) * len(pixels)
        pixels = augmentation.add_motion_blur(pixels, length_px, rng.random() * np.pi)
    if rng.random() < 0.3:
        scale = min(rng.uniform(36, 100) / len(pixels), 1.0)
        pixels = augmentation.reduce_resolution(pixels, scale)
    pixels = augmentation.add_camera_artefacts(pixels, rng)

    # The jitter simulates the detector's box and landmark error.
    jitter = cv2.getRotationMatrix2D((0.5, 0.5), rng.normal(0, 6), np.exp(rng.normal(0, 0.07)))
    jitter[:, 2] = jitter[:, 2] + rng.normal(0, 0.025, 2)
    image = warp_image(pixels, jitter @ np.vstack([compute_alignment(crop), [0, 0, 1]]), SIDE_PX)
    return image[:, ::-1] if rng.random() < 0.5 else image
