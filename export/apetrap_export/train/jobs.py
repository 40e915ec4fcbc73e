"""The embedder and detector training jobs, from labelled data to verified ONNX files."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np
import torch

from apetrap.console import format_count
from apetrap.errors import ErrorHandler, InputError
from apetrap.faces.proposals import FaceProposer
from apetrap.identity.embedder import EmbedderMetadata
from apetrap_export.datasets.faces import FaceExtractor
from apetrap_export.datasets.photos import Photo
from apetrap_export.enrol.neural import load_embedder
from apetrap_export.train.detector_dataset import DetectorDataset, render_training_image
from apetrap_export.train.embedder import sample_faces, train_embedder
from apetrap_export.train.embedder_io import load_from_checkpoint, save_embedder
from apetrap_export.train.embedder_network import EmbedderNetwork
from apetrap_export.train.fine_tuning import fine_tune_embedder
from apetrap_export.train.loop import TrainingConfig
from apetrap_export.train.onnx_export import quantise_weights, trace_network, verify_and_save
from apetrap_export.train.proposer import train_proposer
from apetrap_export.train.verifier import train_verifier
from apetrap_export.train.verifier_examples import (
    VerifierImages,
    generate_body_examples,
    generate_face_examples,
)
from apetrap_export.train.whitening import MAX_WHITENING_FACES, add_whitening, whiten_head

logger = logging.getLogger(__name__)
_TEST_IMAGE_COUNT = 16
_MIN_COHORT_SIZE = 50
_MAX_COHORT_SIZE = 500


def run_embedder_job(
    photos: Sequence[Photo],
    cropped: bool,
    start_from: str,
    config: TrainingConfig,
    output_path: Path,
    on_error: ErrorHandler,
) -> None:
    """Train a new network if `start_from` is "dinov2" or a checkpoint; otherwise fine-tune."""
    extractor = FaceExtractor(cropped, min_quality=0, use_labelled_landmarks=True)
    faces = extractor.extract_faces(photos, on_error).faces
    logger.info(f"Training on {format_count(len(faces), 'face')}")
    if len(names := {face.individual for face in faces}) < 2:
        raise InputError(f"training needs usable faces of 2 or more individuals, not {len(names)}")
    start_path = None if start_from in ("shipped", "dinov2") else Path(start_from)
    if start_from == "dinov2" or start_from.endswith(".checkpoint"):
        unnamed = [replace(photo, individual="cohort") for photo in photos if not photo.individual]
        crops = [face.sample.crop for face in extractor.extract_faces(unnamed, on_error).faces]
        if len(crops) < _MIN_COHORT_SIZE:
            raise InputError(
                f"--start-from {start_from} needs {_MIN_COHORT_SIZE} unnamed faces in PHOTOS,"
                f" not {len(crops)}"
            )
        torch.manual_seed(config.seed)
        network = load_from_checkpoint(start_path) if start_path else EmbedderNetwork()
        train_embedder(network, faces, config)
        subset = sample_faces(faces, MAX_WHITENING_FACES, config.seed)
        embeddings = whiten_head(network, subset)
        cohort = network.embed_crops(crops[:_MAX_COHORT_SIZE])
        metadata = add_whitening(EmbedderMetadata.from_cohort(names, cohort), embeddings)
    else:
        network, metadata = fine_tune_embedder(load_embedder(start_path), faces, config)
        subset = sample_faces(faces, _TEST_IMAGE_COUNT, config.seed)
    test_crops = [face.sample.crop for face in subset[:_TEST_IMAGE_COUNT]]
    save_embedder(network, metadata, test_crops, output_path)


def run_proposer_job(dataset: DetectorDataset, config: TrainingConfig, output_path: Path) -> None:
    network, rng = train_proposer(dataset, config), np.random.default_rng(config.seed)
    images = [render_training_image(dataset, rng)[0] for _ in range(_TEST_IMAGE_COUNT)]
    images.append(np.hstack(images[:3])[:96])  # tests a shape other than the traced one
    model = trace_network(network, images[0], dynamic_size=True)
    verify_and_save(model, network, images, 1e-3, output_path)


def run_verifier_job(
    dataset: DetectorDataset,
    images: VerifierImages,
    example_count: int,
    seed: int,
    output_directory: Path,
) -> None:
    """Mine the negatives with the proposal network in `output_directory`."""
    proposer = FaceProposer(output_directory / "finder.onnx")
    examples = generate_face_examples(dataset, images, proposer, seed)
    network = train_verifier(examples, generate_body_examples(dataset, images, seed), example_count)
    crops = [crop for crop, _ in islice(examples, 4 * _TEST_IMAGE_COUNT)]
    model = quantise_weights(trace_network(network, crops[0]))
    verify_and_save(model, network, crops, 0.15, output_directory / "verifier.onnx")
