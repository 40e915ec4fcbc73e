"""Fit the verifier: face, body and species heads on a frozen ImageNet classifier.

The face and body heads are linear probes. The species head reuses the ImageNet logits of about
200 mammals, which fine-tuning would degrade.
"""

from collections.abc import Iterator
from itertools import batched, islice

import numpy as np
import timm
import torch
from sklearn.linear_model import LogisticRegression
from torch import Tensor, nn

from apetrap.arrays import Floats
from apetrap.console import track_progress
from apetrap_export.train.verifier_examples import Example

_BACKBONE = "mobilenetv3_large_100.ra_in1k"
_APE_CLASSES = [365, 366, 367]  # ImageNet's orangutan, gorilla and chimpanzee
_OTHER_MAMMAL_CLASSES = [*range(101, 107), *range(147, 300), *range(330, 365), *range(368, 389)]
# The pooled features, then two 4 x 4 maps: their layout separates a face from fur or a body.
_FEATURE_COUNTS = (1280, 112 * 16, 160 * 16)
_POOLED_COUNT = _FEATURE_COUNTS[0]
_FACE_C, _BODY_C = 0.005, 0.003  # Inverse strengths of the L2 penalty.
# Tuned on C-Zoo's faces and new views of the training negatives.
_SPECIES_WEIGHT = 0.75
_FACE_THRESHOLD = 2.6  # Keeps the recall that 0.3.0 had on those faces.
_MIN_SPECIES_MARGIN = -2.5
_BODY_SPECIES_WEIGHT = 0.4  # Not tuned.
_BATCH_SIZE = 16


class VerifierNetwork(nn.Module):
    """Maps uint8 BGR crops (n, 128, 128, 3) to the log odds (n, 2) of an ape's face and body."""

    def __init__(self) -> None:
        super().__init__()
        trunk = timm.create_model(_BACKBONE, pretrained=True).eval().requires_grad_(False)
        get_module, classes = trunk.get_submodule, _APE_CLASSES + _OTHER_MAMMAL_CLASSES
        stages = list(get_module("blocks").children())
        self.early = nn.Sequential(get_module("conv_stem"), get_module("bn1"), *stages[:5])
        self.late = stages[5]
        self.pooled = nn.Sequential(
            stages[6], *map(get_module, ("global_pool", "conv_head", "act2"))
        )
        weight, bias = map(trunk.get_parameter, ("classifier.weight", "classifier.bias"))
        self.species = nn.Linear(_POOLED_COUNT, len(classes))
        self.species.load_state_dict({"weight": weight[classes], "bias": bias[classes]})
        self.face, self.body = nn.Linear(sum(_FEATURE_COUNTS), 1), nn.Linear(_POOLED_COUNT, 1)

    def forward_features(self, crops: Tensor) -> Tensor:
        pixels = crops.float().flip(3).permute(0, 3, 1, 2)
        # Brighten dark crops towards ImageNet's typical exposure.
        pixels = pixels * (100 / (pixels.mean((1, 2, 3), keepdim=True) + 1)).clamp(1, 3)
        mean = torch.tensor([123.7, 116.3, 103.5]).view(3, 1, 1)
        early = self.early((pixels.clamp(max=255) - mean) / 57.6)
        late = self.late(early)
        maps = self.pooled(late), nn.functional.avg_pool2d(early, 2), late
        return torch.cat([features.flatten(1) for features in maps], 1)

    def forward(self, crops: Tensor) -> Tensor:
        features = self.forward_features(crops)
        pooled = features[:, :_POOLED_COUNT]
        logits, ape_count = self.species(pooled), len(_APE_CLASSES)
        species_margin = logits[:, :ape_count].logsumexp(1) - logits[:, ape_count:].amax(1)
        face = self.face(features)[:, 0] + _SPECIES_WEIGHT * species_margin - _FACE_THRESHOLD
        face = torch.minimum(face, 2 * (species_margin - _MIN_SPECIES_MARGIN))
        body = self.body(pooled)[:, 0] + _BODY_SPECIES_WEIGHT * species_margin
        return torch.stack([face, body], 1)


def train_verifier(
    face_examples: Iterator[Example], body_examples: Iterator[Example], example_count: int
) -> VerifierNetwork:
    network = VerifierNetwork().eval()
    fit_head(network.face, *_compute_features(network, face_examples, example_count), _FACE_C)
    fit_head(network.body, *_compute_features(network, body_examples, example_count // 4), _BODY_C)
    return network


def fit_head(head: nn.Linear, features: Floats, labels: Floats, c: float) -> None:
    """Fit `head` on the leading columns of `features`, with each layer scaled to unit variance."""
    layers = np.split(features, np.cumsum(_FEATURE_COUNTS)[:-1], axis=1)
    deviations = [np.sqrt(layer.var(0).mean()) for layer in layers]
    scales = np.repeat(deviations, _FEATURE_COUNTS)[: head.in_features]
    features = features[:, : head.in_features]
    mean = features.mean(0)
    probe = LogisticRegression(C=c, max_iter=500, class_weight="balanced")
    weight = probe.fit((features - mean) / scales, labels).coef_ / scales
    bias = probe.intercept_ - weight @ mean
    head.load_state_dict({"weight": torch.tensor(weight), "bias": torch.tensor(bias)})


def _compute_features(
    network: VerifierNetwork, examples: Iterator[Example], count: int
) -> tuple[Floats, Floats]:
    features, labels = [], list[bool]()
    with track_progress("verifier examples", count) as progress, torch.no_grad():
        for batch in batched(islice(examples, count), _BATCH_SIZE, strict=False):
            crops, batch_labels = zip(*batch, strict=True)
            features.append(network.forward_features(torch.from_numpy(np.stack(crops))).numpy())
            labels += batch_labels
            progress.update(len(batch))
    return np.concatenate(features), np.array(labels)
