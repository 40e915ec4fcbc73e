"""The face proposal network, a centre heatmap on a small MobileNet, and its training."""

from collections.abc import Sequence

import numpy as np
import timm
import torch
from torch import Tensor, nn

from apetrap.arrays import Floats
from apetrap.faces.face import Face
from apetrap.faces.proposals import MAP_STRIDE_PX, encode_maps
from apetrap_export.train.detector_dataset import SIDE_PX, DetectorDataset, render_training_image
from apetrap_export.train.loop import TrainingConfig, select_device, train_network

# No squeeze-and-excite: its global pooling would make scores depend on the search region's size.
_BACKBONE = "tf_mobilenetv3_small_minimal_100.in1k"
_STAGE_CHANNELS = (24, 48, 96)
_NECK_CHANNELS = 48
_MAP_SHAPE = (SIDE_PX // MAP_STRIDE_PX,) * 2
_CELL_CENTRES_PX = (np.indices(_MAP_SHAPE).reshape(2, -1).T[:, ::-1] + 0.5) * MAP_STRIDE_PX


class ProposalNetwork(nn.Module):
    """Maps uint8 images (n, h, w, 3), with h and w multiples of 32, to 11 maps at stride 8.

    `apetrap.faces.proposals` defines the maps. Attribute names are checkpoint keys.
    """

    def __init__(self) -> None:
        super().__init__()
        backbone = timm.create_model(_BACKBONE, pretrained=True, pad_type="")
        stem = [backbone.get_submodule(name) for name in ("conv_stem", "bn1")]
        blocks = list(backbone.get_submodule("blocks").children())
        self.stages = nn.ModuleList(
            [nn.Sequential(*stem, *blocks[:2]), nn.Sequential(*blocks[2:4]), blocks[4]]
        )
        self.laterals = nn.ModuleList(
            nn.Sequential(
                nn.Conv2d(channels, _NECK_CHANNELS, 1, bias=False), nn.BatchNorm2d(_NECK_CHANNELS)
            )
            for channels in _STAGE_CHANNELS
        )
        self.middle = _create_separable_conv(5)
        output_layer = nn.Conv2d(_NECK_CHANNELS, 11, 1)
        nn.init.normal_(output_layer.weight, std=0.01)
        output_layer.bias = nn.Parameter(torch.tensor([-4.0] + [0.0] * 10))
        self.head = nn.Sequential(*map(_create_separable_conv, (5, 3)), output_layer)

    def forward(self, images: Tensor) -> Tensor:
        # The square root expands the dark range, where most face pixels lie.
        features = images.permute(0, 3, 1, 2).float().sqrt() * 0.3 - 2.8
        levels = []
        for stage, lateral in zip(self.stages, self.laterals, strict=True):
            features = stage(features)
            levels.append(lateral(features))
        fine, middle, coarse = levels
        middle = self.middle(middle + nn.functional.interpolate(coarse, scale_factor=2))
        maps: Tensor = self.head(fine + nn.functional.interpolate(middle, scale_factor=2))
        return maps


def train_proposer(dataset: DetectorDataset, config: TrainingConfig) -> ProposalNetwork:
    torch.manual_seed(config.seed)
    device = select_device()
    network = ProposalNetwork().to(device)

    def compute_loss(_step: int, rng: np.random.Generator) -> Tensor:
        batch = [render_training_image(dataset, rng) for _ in range(config.batch_size)]
        images, faces = zip(*batch, strict=True)
        maps = network(torch.from_numpy(np.stack(images)).to(device)).flatten(2).transpose(1, 2)
        heatmap, weights, targets = (
            torch.from_numpy(np.stack(arrays)).float().to(device)
            for arrays in zip(*map(_encode_targets, faces), strict=True)
        )
        # Quality focal loss: the score regresses centredness, and easy cells are down-weighted.
        cross_entropy = nn.functional.binary_cross_entropy_with_logits(
            maps[..., 0], heatmap, reduction="none"
        )
        heatmap_loss = (cross_entropy * (maps[..., 0].sigmoid() - heatmap).square()).sum()
        errors = (maps[..., 1:] - targets.nan_to_num()).abs() * targets.isfinite()
        regression_loss = (errors.sum(2) * weights).sum()
        loss: Tensor = (heatmap_loss + 0.8 * regression_loss) / config.batch_size
        return loss

    digest = f"{len(dataset.faces)} {len(dataset.scenes)} {len(dataset.hard_negatives)}"
    groups = [{"params": list(network.parameters()), "lr": 2.5e-3, "weight_decay": 0.03}]
    train_network(network, groups, compute_loss, config, digest)
    return network.cpu()


def _create_separable_conv(kernel_size: int, channels: int = _NECK_CHANNELS) -> nn.Module:
    padding = kernel_size // 2
    return nn.Sequential(
        nn.Conv2d(channels, channels, kernel_size, padding=padding, groups=channels, bias=False),
        nn.BatchNorm2d(channels),
        nn.Conv2d(channels, channels, 1, bias=False),
        nn.BatchNorm2d(channels),
        nn.ReLU(),
    )


def _encode_targets(faces: Sequence[Face]) -> tuple[Floats, Floats, Floats]:
    """Return each cell's heatmap value, regression weight and regression targets."""
    heatmap, weights = np.zeros((2, len(_CELL_CENTRES_PX)))
    targets = np.zeros((len(_CELL_CENTRES_PX), 10))
    for face in faces:
        sigma_px = max(0.11 * face.box.size, 0.6 * MAP_STRIDE_PX)
        gaussian = np.exp(-((_CELL_CENTRES_PX - face.box.centre) ** 2).sum(1) / (2 * sigma_px**2))
        gaussian /= gaussian.max()
        is_assigned = (gaussian > heatmap) & (gaussian > 0.2)
        heatmap = np.maximum(heatmap, gaussian)
        if is_assigned.any():
            weights[is_assigned] = gaussian[is_assigned] / gaussian[is_assigned].sum()
            targets[is_assigned] = encode_maps(face, _CELL_CENTRES_PX[is_assigned])
    return heatmap, weights, targets
