"""The bundle: one archive with the models and gallery that identify one community."""

import hashlib
import io
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

import msgspec
import numpy as np

from apetrap import __version__
from apetrap.faces.face import Crop
from apetrap.identity.classic.classifier import ClassicClassifier
from apetrap.identity.embedder import Embedder
from apetrap.identity.gallery import NeuralClassifier, ScoreNormalisation
from apetrap.identity.recogniser import Calibration, Recogniser
from apetrap.identity.weighting import FrameWeighting
from apetrap.imaging import decode_jpeg, encode_jpeg
from apetrap.storage.archive import Archive, Format, open_archive, serialise_array, write_archive

BUNDLE_FORMAT = Format("apetrap bundle", 2)
_CROP_JPEG_QUALITY = 85
_CLASSIC_ARRAY_NAMES = ("gabor_mean", "projection", "atoms")


class Individual(msgspec.Struct, frozen=True):
    name: str
    sex: str | None = None
    id: str | None = None
    """Stable across bundles, cards and projects; `name` is only a label. None in version 1."""


class GalleryFace(NamedTuple):
    """An enrolled crop. Its path is omitted, as it may reveal a site."""

    jpeg: bytes
    landmarks: list[list[float]] | None
    size_px: float
    encounter: int
    has_encounter: bool = False
    """The user gave the encounter. If not, each photo has its own."""
    track_id: str | None = None
    """The reviewed track that the crop came from, if it is not from a photo."""

    @classmethod
    def from_crop(cls, crop: Crop, encounter: int) -> "GalleryFace":
        jpeg = encode_jpeg(crop.pixels, _CROP_JPEG_QUALITY)
        return cls(jpeg, crop.rounded_landmarks, round(crop.size_px), encounter)

    def decode_crop(self) -> Crop:
        landmarks = None if self.landmarks is None else np.array(self.landmarks)
        return Crop(decode_jpeg(self.jpeg), landmarks, self.size_px)


class _FaceEntry(msgspec.Struct, frozen=True, omit_defaults=True):
    label: int = msgspec.field(name="owner")
    encounter: int
    landmarks: list[list[float]] | None
    size_px: float
    jpeg_bytes: int
    has_encounter: bool = False
    track_id: str | None = None


class _Manifest(msgspec.Struct, frozen=True):
    release: str
    recogniser: Literal["neural", "classic"]
    individuals: list[Individual]
    weighting: FrameWeighting | None
    calibration: Calibration


@dataclass(frozen=True)
class Bundle:
    id: str
    individuals: list[Individual]
    recogniser: Recogniser
    embedder: Embedder
    """Used with either recogniser, to match tracks and to compute the stored embeddings."""


def write_bundle(
    path: Path, individuals: list[Individual], recogniser: Recogniser, faces: Sequence[GalleryFace]
) -> None:
    """`faces` is parallel to the classifier's labels."""
    classifier = recogniser.classifier
    kind: Literal["neural", "classic"]
    if isinstance(classifier, NeuralClassifier):
        kind, parts = "neural", {"embedder.onnx": classifier.embedder.model_bytes}
        arrays = {
            "embeddings": classifier.embeddings.astype(np.float16),
            classifier.normalisation.kind: classifier.normalisation.array.astype(np.float16),
        }
    else:
        assert isinstance(classifier, ClassicClassifier)
        kind, parts = "classic", {"svm.onnx": classifier.svm_model_bytes}
        arrays = {name: getattr(classifier, name) for name in _CLASSIC_ARRAY_NAMES}
    arrays["owners"] = classifier.labels.astype(np.int32)
    parts |= {f"{name}.npy": serialise_array(array) for name, array in arrays.items()}

    entries = [
        _FaceEntry(
            label,
            face.encounter,
            face.landmarks,
            face.size_px,
            len(face.jpeg),
            face.has_encounter,
            face.track_id,
        )
        for label, face in zip(classifier.labels.tolist(), faces, strict=True)
    ]
    parts["faces.json"] = msgspec.json.encode(entries)
    # All crops share one part: a ZIP with thousands of entries opens slowly on a trap.
    parts["faces.mjpeg"] = b"".join(face.jpeg for face in faces)
    manifest = _Manifest(
        __version__, kind, individuals, recogniser.weighting, recogniser.calibration
    )
    write_archive(path, BUNDLE_FORMAT, manifest, parts)


def read_bundle(path: Path) -> Bundle:
    with open_archive(path, BUNDLE_FORMAT) as archive:
        manifest = archive.read_manifest(_Manifest)
        archive.verify_part("faces.json")
        archive.verify_part("faces.mjpeg")
        classifier = _read_classifier(archive, manifest)
        names = [individual.name for individual in manifest.individuals]
        ids = [individual.id for individual in manifest.individuals]
        if not np.array_equal(np.unique(classifier.labels), np.arange(len(names))):
            raise ValueError(f"owners.npy does not match the manifest's {len(names)} individuals")
        return Bundle(
            hashlib.sha256(str(archive.get_checksums()).encode()).hexdigest()[:16],
            manifest.individuals,
            Recogniser(names, classifier, manifest.weighting, manifest.calibration, ids),
            classifier.embedder if isinstance(classifier, NeuralClassifier) else Embedder(),
        )


def read_gallery(path: Path) -> dict[Individual, list[GalleryFace]]:
    """Return each individual's faces, in the order of the classifier's rows."""
    with open_archive(path, BUNDLE_FORMAT) as archive:
        individuals = archive.read_manifest(_Manifest).individuals
        gallery = {individual: list[GalleryFace]() for individual in individuals}
        jpegs = io.BytesIO(archive.read_part("faces.mjpeg"))
        for entry in msgspec.json.decode(archive.read_part("faces.json"), type=list[_FaceEntry]):
            jpeg = jpegs.read(entry.jpeg_bytes)
            face = GalleryFace(
                jpeg,
                entry.landmarks,
                entry.size_px,
                entry.encounter,
                entry.has_encounter,
                entry.track_id,
            )
            gallery[individuals[entry.label]].append(face)
        return gallery


def _read_classifier(archive: Archive, manifest: _Manifest) -> NeuralClassifier | ClassicClassifier:
    labels = archive.read_array("owners.npy")
    if manifest.recogniser == "neural":
        embedder = Embedder(archive.read_part("embedder.onnx"))
        embeddings = archive.read_array("embeddings.npy")
        kind: Literal["whitening", "cohort"] = "cohort" if "cohort.npy" in archive else "whitening"
        normalisation = ScoreNormalisation(kind, archive.read_array(f"{kind}.npy"))
        return NeuralClassifier(embedder, embeddings, labels, normalisation)
    mean, projection, atoms = (archive.read_array(f"{name}.npy") for name in _CLASSIC_ARRAY_NAMES)
    return ClassicClassifier(mean, projection, atoms, labels, archive.read_part("svm.onnx"))
