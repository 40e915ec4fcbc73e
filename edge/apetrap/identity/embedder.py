"""Face embeddings: unit vectors with high cosine similarity within an individual."""

import zlib
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Self

import msgspec
import numpy as np

from apetrap.arrays import Floats
from apetrap.faces.alignment import align_crop
from apetrap.faces.sample import FaceSample
from apetrap.identity.scores import normalise_rows
from apetrap.inference import WEIGHTS_DIRECTORY, OnnxModel

DEFAULT_EMBEDDER_PATH = WEIGHTS_DIRECTORY / "embedder.onnx"
METADATA_KEY = "apetrap"
_SUBSET_SIZES = (3, 6)
_DUPLICATE_SIMILARITY = 0.65


class EmbedderMetadata(msgspec.Struct, frozen=True, omit_defaults=True):
    """Inputs to enrolment, stored as JSON in the ONNX file."""

    training_names: list[str] = msgspec.field(name="trained_on")
    """Individuals in the training set, whose confidences are overestimated."""
    cohort_int8: list[bytes]
    """Quantised embeddings of unlabelled faces."""
    impostor_score_shift: float = msgspec.field(default=0.0, name="stranger_lift")
    """The increase in unenrolled individuals' scores due to fine-tuning."""
    whitening_float16: list[bytes] = []
    """The rows of a square matrix. Fine-tuned embedders and those before 0.4.0 have none."""

    @classmethod
    def from_cohort(
        cls, training_names: set[str], cohort: Floats, impostor_score_shift: float = 0.0
    ) -> Self:
        rows = np.round(127 * cohort / np.abs(cohort).max(1, keepdims=True)).astype(np.int8)
        return cls(sorted(training_names), [row.tobytes() for row in rows], impostor_score_shift)

    @property
    def cohort(self) -> Floats:
        rows = [np.frombuffer(row, np.int8) for row in self.cohort_int8]
        return normalise_rows(np.array(rows, np.float32))

    @property
    def whitening(self) -> Floats:
        return np.array([np.frombuffer(row, "<f2") for row in self.whitening_float16], np.float32)


class Embedder:
    def __init__(self, model_bytes: bytes | None = None) -> None:
        self._model_bytes = model_bytes
        self._model = OnnxModel(model_bytes or DEFAULT_EMBEDDER_PATH)

    @property
    def model_bytes(self) -> bytes:
        if self._model_bytes is None:
            return DEFAULT_EMBEDDER_PATH.read_bytes()
        return self._model_bytes

    @cached_property
    def id(self) -> str:
        """Embeddings are comparable only if their embedders' ids are equal."""
        return f"{zlib.crc32(self.model_bytes):08x}"

    @cached_property
    def metadata(self) -> EmbedderMetadata:
        return msgspec.json.decode(self._model.metadata[METADATA_KEY], type=EmbedderMetadata)

    def preload_model(self) -> None:
        """Load the model, cache `id` and free `model_bytes`, which only enrolment needs."""
        self._model.load()
        self.id, self._model_bytes = self.id, b""

    def embed(self, samples: Sequence[FaceSample]) -> Floats:
        """Return a unit-length row per sample, and cache it in the sample."""
        for sample in samples:
            if sample.embedding is None:
                # Batch size 1: int8 scales are per batch, so batching would change the result.
                face = align_crop(sample.crop, self._model.input_shape[1])
                sample.embedding = self._model(face[None])[0]
        return np.array([sample.embedding for sample in samples])

    def embed_incrementally(self, samples: Sequence[FaceSample]) -> Iterator[list[FaceSample]]:
        """Embed and yield subsets of 3, 6 and all samples, so that the caller can stop early.

        The best, the earliest and the latest sample come first. Iteration ends at a subset of
        near-duplicates, as from a stationary ape.
        """
        by_time = sorted(samples[1:], key=lambda sample: sample.time_s)
        ordered = list(dict.fromkeys([*samples[:1], *by_time[:1], *by_time[-1:], *samples]))
        for size in _SUBSET_SIZES:
            if size >= len(ordered):
                break
            embeddings = self.embed(ordered[:size])
            yield ordered[:size]
            if (embeddings @ embeddings.T)[np.triu_indices(size, 1)].mean() > _DUPLICATE_SIMILARITY:
                return
        self.embed(ordered)
        yield ordered
