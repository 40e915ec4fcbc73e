"""Two-stage face detection in still images: proposals, then verification."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean

from apetrap.arrays import Image
from apetrap.boxes import Box
from apetrap.faces.face import Crop, Face
from apetrap.faces.proposals import FaceProposer, suppress_non_maxima
from apetrap.faces.quality import MIN_FACE_PX
from apetrap.faces.sample import FaceSample
from apetrap.imaging import resize_image
from apetrap.inference import WEIGHTS_DIRECTORY, OnnxModel

MAX_SEARCH_PIXELS = 3840 * 2160  # Larger images are downscaled, raising the minimum face size.
VERIFIER_INPUT_PX = 128
_MAX_VERIFIED_SAMPLES = 3
_DECISIVE_LOG_ODDS = 2.5
_CONFIDENT_PROPOSAL_SCORE = 0.58
_PROPOSAL_WEIGHT = 7.0
_BODY_MARGIN_FACTOR = 1.25


class Verifier:
    """Classifies a crop as a great ape's face or as anything else, including other animals."""

    def __init__(self, model_path: Path = WEIGHTS_DIRECTORY / "verifier.onnx") -> None:
        self._model = OnnxModel(model_path)

    def load_model(self) -> None:
        self._model.load()

    def compute_log_odds(self, crop: Crop) -> float:
        return float(self._model(prepare_verifier_input(crop.pixels)[None]).flat[0])

    def compute_body_log_odds(self, pixels: Image) -> float:
        """Score an output of `crop_body`. Other black animals may also score above 0."""
        return float(self._model(prepare_verifier_input(pixels)[None]).flat[-1])

    def verify_samples(self, samples: Sequence[FaceSample]) -> bool:
        """Return whether a track shows an ape. `samples` must be sorted by descending quality."""
        log_odds = 0.0
        for sample in samples[:_MAX_VERIFIED_SAMPLES]:
            if sample.ape_log_odds is None:
                sample.ape_log_odds = self.compute_log_odds(sample.crop)
            log_odds += sample.ape_log_odds
            if abs(log_odds) > _DECISIVE_LOG_ODDS:
                break
        return log_odds > 0


class Detector:
    def __init__(self, weights_directory: Path = WEIGHTS_DIRECTORY) -> None:
        self.proposer = FaceProposer(weights_directory / "finder.onnx")
        self.verifier = Verifier(weights_directory / "verifier.onnx")

    def detect_faces(self, image: Image) -> list[Face]:
        """Return faces by descending score, with boxes clipped to the image."""
        bounds, faces = Box.from_shape(image.shape), []
        scale = min(math.sqrt(MAX_SEARCH_PIXELS / bounds.area), 1.0)
        for proposal in self.proposer.search_region(image, scale=scale):
            face = self.proposer.refine_proposal(image, proposal)
            face = face or replace(proposal, score=proposal.score * 0.85)
            if face.box.size >= MIN_FACE_PX and (log_odds := self._score_face(image, face)) > 0:
                score = 1 / (1 + math.exp(-log_odds))
                faces.append(Face(face.box.get_intersection(bounds), score, face.landmarks))
        return suppress_non_maxima(faces)

    def detect_crops(self, image: Image) -> list[tuple[Face, Crop]]:
        faces = self.detect_faces(image)
        return [(face, Crop.from_box(image, face.box, face.landmarks)) for face in faces]

    def create_crop(self, face_image: Image) -> Crop:
        """Wrap a pre-cropped face, with landmarks if they can be located."""
        return Crop.from_image(face_image, self.proposer.locate_landmarks(face_image))

    def _score_face(self, image: Image, face: Face) -> float:
        """Return the log odds from both networks, since a still image has no temporal evidence."""
        penalty = min(_PROPOSAL_WEIGHT * (face.score - _CONFIDENT_PROPOSAL_SCORE), 0)
        log_odds = penalty + self.verifier.compute_log_odds(Crop.from_box(image, face.box))
        if abs(log_odds) >= _DECISIVE_LOG_ODDS:
            return log_odds
        # The verifier is noisy on small faces, so average with two wider crops.
        crops = (Crop.from_box(image, face.box.scale_size(factor)) for factor in (1.12, 1.25))
        wide_log_odds = (penalty + self.verifier.compute_log_odds(crop) for crop in crops)
        return fmean([log_odds, *wide_log_odds])


def prepare_verifier_input(pixels: Image) -> Image:
    return resize_image(pixels, VERIFIER_INPUT_PX, VERIFIER_INPUT_PX)


def get_body_region(box: Box) -> Box:
    """Return a square around `box`, with a margin: a target may cover only the moving limbs."""
    side_px = _BODY_MARGIN_FACTOR * max(box.width, box.height)
    return Box.from_centre(*box.centre, side_px, side_px)


def crop_body(image: Image, box: Box) -> Image:
    return image[get_body_region(box).get_slices(image.shape)]
