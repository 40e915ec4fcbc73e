"""The embedding network: DINOv2-small with a linear head."""

from collections.abc import Sequence
from itertools import batched
from typing import Self

import numpy as np
import timm
import torch
from torch import Tensor, nn

from apetrap.arrays import Floats
from apetrap.console import track_progress
from apetrap.faces.alignment import align_crop
from apetrap.faces.face import Crop
from apetrap.identity.scores import normalise_rows
from apetrap_export.train.loop import select_device

SIDE_PX = 140
EMBEDDING_SIZE = 256
FROZEN_BLOCK_COUNT = 4
_BACKBONE = "vit_small_patch14_dinov2.lvd142m"
_PATCH_PX = 14
_INFERENCE_BATCH_SIZE = 16


class EmbedderNetwork(nn.Module):
    """Maps aligned uint8 BGR faces (n, 140, 140, 3) to unit-length embeddings.

    Attribute names are the tensor names stored in embedders and checkpoints.
    """

    face_patches: Tensor

    def __init__(self, pretrained: bool = True) -> None:
        super().__init__()
        backbone = timm.create_model(_BACKBONE, pretrained=pretrained, img_size=SIDE_PX)
        self.patch_embed, self.blocks, self.norm = (
            backbone.get_submodule(name) for name in ("patch_embed", "blocks", "norm")
        )
        self.class_token = backbone.get_parameter("cls_token")
        self.positions = backbone.get_parameter("pos_embed")
        self.requires_grad_(False)
        for block in list(self.blocks.children())[FROZEN_BLOCK_COUNT:]:
            block.requires_grad_(True)
        feature_size = 2 * self.class_token.shape[-1]
        self.head = nn.Sequential(
            nn.BatchNorm1d(feature_size, affine=False),
            nn.Linear(feature_size, EMBEDDING_SIZE, bias=False),
        )
        # Omit the corner patches, which hold only background: this saves 12% of the computation.
        axis = torch.arange(SIDE_PX // _PATCH_PX) - (SIDE_PX // _PATCH_PX - 1) / 2
        is_inside = torch.hypot(axis[:, None], axis[None]).flatten() < 5.2
        self.register_buffer("face_patches", is_inside.nonzero()[:, 0], persistent=False)

    @property
    def is_head_frozen(self) -> bool:
        """True for a network loaded from ONNX for fine-tuning."""
        return not self.head.get_parameter("1.weight").requires_grad

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        # A frozen head must not update its batch-norm statistics either.
        self.head.train(mode and not self.is_head_frozen)
        return self

    def forward_features(self, faces: Tensor, patch_count: int | None = None) -> Tensor:
        """Return the class token and mean patch token, of `patch_count` random patches if given."""
        pixels = faces.float().flip(3).permute(0, 3, 1, 2)
        # Normalise brightness and contrast per crop: forest crops are underexposed.
        centre = pixels[:, :, 21:-21, 21:-21]
        mean = centre.mean((1, 2, 3), keepdim=True)
        std = (centre - mean).square().mean((1, 2, 3), keepdim=True).sqrt()
        pixels = ((pixels - mean) / (1.15 * std + 4)).clamp(-3, 3)

        patches = (self.patch_embed(pixels) + self.positions[:, 1:])[:, self.face_patches]
        if patch_count is not None:
            order = torch.rand(patches.shape[:2], device=patches.device).argsort(1)
            patches = patches.take_along_dim(order[:, :patch_count, None], 1)
        class_token = (self.class_token + self.positions[:, :1]).expand(len(patches), -1, -1)
        tokens = self.norm(self.blocks(torch.cat([class_token, patches], 1)))
        return torch.cat([tokens[:, 0], tokens[:, 1:].mean(1)], 1)

    def forward(self, faces: Tensor, patch_count: int | None = None) -> Tensor:
        return nn.functional.normalize(self.head(self.forward_features(faces, patch_count)))

    def extract_features(self, crops: Sequence[Crop]) -> Tensor:
        """Run in evaluation mode on the best device, then move the network back to the CPU."""
        device, features = select_device(), []
        self.to(device).eval()
        with track_progress("embedding", len(crops)) as progress, torch.no_grad():
            for batch in batched(crops, _INFERENCE_BATCH_SIZE, strict=False):
                faces = np.stack([align_crop(crop, SIDE_PX) for crop in batch])
                features.append(self.forward_features(torch.from_numpy(faces).to(device)).cpu())
                progress.update(len(batch))
        self.cpu()
        return torch.cat(features)

    def embed_crops(self, crops: Sequence[Crop]) -> Floats:
        with torch.no_grad():
            return normalise_rows(self.head(self.extract_features(crops)).numpy())
