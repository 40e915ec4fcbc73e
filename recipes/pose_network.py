"""Train the head-pose network on rendered heads (exact angles) and real faces (real texture)."""

from pathlib import Path

import click
import cv2
import numpy as np
import torch
from scipy.spatial.transform import Rotation
from torch import Tensor, nn

from apetrap.arrays import Floats, Image
from apetrap.boxes import Box
from apetrap.commands.options import PATH
from apetrap.console import configure_logging
from apetrap.faces.face import Crop
from apetrap.faces.pose import MIRROR_SIGNS, POSE_INPUT_PX, prepare_pose_input
from apetrap_export.evaluate.pose.estimators import fit_rotation_to_landmarks
from apetrap_export.evaluate.pose.yaw import is_frontal, read_labelled_crops
from apetrap_export.train.loop import TrainingConfig, train_network
from apetrap_export.train.onnx_export import trace_network, verify_and_save
from synthetic.head import ModelHead, create_camera_rays

RENDER_COUNT, REAL_REPEAT_COUNT, STEP_COUNT, BATCH_SIZE = 24_000, 3, 3_000, 64
REAL_LOSS_WEIGHT = 0.4
# Input channels, output channels and stride.
_CONVOLUTIONS = ((1, 16, 2), (16, 32, 2), (32, 32, 1), (32, 48, 2), (48, 64, 2))
_RAYS = create_camera_rays(72, 72, 330)


class PoseNetwork(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        for in_channels, out_channels, stride in _CONVOLUTIONS:
            convolution = nn.Conv2d(in_channels, out_channels, 3, stride, 1, bias=False)
            layers += [convolution, nn.BatchNorm2d(out_channels), nn.ReLU()]
        self.layers = nn.Sequential(
            *layers, nn.Flatten(), nn.Linear(64 * 9, 64), nn.ReLU(), nn.Linear(64, 3)
        )

    def forward(self, faces: Tensor) -> Tensor:
        grey = faces.float().sqrt()[:, None]
        grey = grey - grey.mean((2, 3), keepdim=True)
        std = grey.square().mean((2, 3), keepdim=True).sqrt()
        rotations: Tensor = self.layers(grey / (std + 0.1))
        return rotations


def crop_with_jitter(image: Image, box: Box, rng: np.random.Generator) -> Image:
    """Simulate the detector's localisation error."""
    x, y = np.array(box.centre) + rng.normal(0, 0.04 * box.size, 2)
    width, height = box[2:] * np.exp(rng.normal(0, 0.06, 2) + rng.normal(0, 0.05))
    return prepare_pose_input(image[Box.from_centre(x, y, width, height).get_slices(image.shape)])


def render_example(frontal_faces: list[Crop], rng: np.random.Generator) -> tuple[Image, Floats]:
    rotation = Rotation.from_euler("YXZ", rng.normal(0, (30, 20, 15)), degrees=True)
    matrix = rotation.as_matrix().astype(np.float32)
    head = ModelHead(frontal_faces[rng.integers(len(frontal_faces))], rng)
    light = rng.normal((0, -0.5, -1), 0.6)
    light = light / np.linalg.norm(light) @ matrix
    image, mask = head.cast_rays(-6 * matrix[2], _RAYS @ matrix, light)
    noise = rng.normal(rng.uniform(20, 180), rng.uniform(0, 60), (rng.integers(2, 24),) * 2)
    image[~mask] = cv2.resize(noise, mask.shape).clip(0, 255)[~mask, None]
    box = Box(*cv2.boundingRect(mask.view(np.uint8)))
    blurred = cv2.GaussianBlur(image, (3, 3), rng.uniform(0.3, 0.9))
    return crop_with_jitter(blurred, box, rng), rotation.as_rotvec()


def create_real_example(crop: Crop, rng: np.random.Generator) -> tuple[Image, Floats]:
    box = Box.from_shape(crop.pixels.shape)
    return crop_with_jitter(crop.pixels, box, rng), fit_rotation_to_landmarks(crop)


@click.command()
@click.argument("data_directory", type=PATH)
@click.argument("output_path", type=PATH)
def main(data_directory: Path, output_path: Path) -> None:
    """Train pose.onnx on the `train` rows of DATA_DIRECTORY/ctai."""
    configure_logging()
    rng = np.random.default_rng(0)
    faces = read_labelled_crops(data_directory / "ctai/faces.csv", "train")
    frontal_faces = list(filter(is_frontal, faces))
    examples = [render_example(frontal_faces, rng) for _ in range(RENDER_COUNT)]
    examples += [create_real_example(crop, rng) for crop in faces * REAL_REPEAT_COUNT]
    images, rotations = (np.array(column) for column in zip(*examples, strict=True))
    torch.manual_seed(0)
    network = PoseNetwork()

    def compute_loss(step: int, rng: np.random.Generator) -> Tensor:
        indices = rng.integers(len(images), size=BATCH_SIZE)
        batch, targets = images[indices], rotations[indices]
        batch[::2], targets[::2] = batch[::2, :, ::-1].copy(), targets[::2] * MIRROR_SIGNS
        batch = 255 * (batch / 255) ** np.exp(rng.normal(0, 0.3, (BATCH_SIZE, 1, 1)))
        errors = (network(torch.from_numpy(batch)) - torch.from_numpy(targets)).norm(dim=1)
        weights = np.where(indices < RENDER_COUNT, 1, REAL_LOSS_WEIGHT)
        loss: Tensor = errors @ torch.from_numpy(weights) / BATCH_SIZE
        return loss

    parameter_groups = [{"params": list(network.parameters()), "lr": 4e-3, "weight_decay": 0.05}]
    config = TrainingConfig(STEP_COUNT, BATCH_SIZE, 0, output_path.with_suffix(".checkpoint"))
    train_network(network, parameter_groups, compute_loss, config, "pose")
    model = trace_network(network, np.zeros((POSE_INPUT_PX, POSE_INPUT_PX), np.uint8))
    verify_and_save(model, network, list(images[:16]), 1e-3, output_path)


if __name__ == "__main__":
    main()
