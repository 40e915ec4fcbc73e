"""A face crop selected for recognition."""

from collections.abc import Iterable
from dataclasses import dataclass

from apetrap.arrays import Floats
from apetrap.boxes import Box
from apetrap.faces.face import Crop
from apetrap.faces.quality import assess_quality

MAX_SAMPLES = 10
_EMPTY_BOX = Box(0, 0, 0, 0)


@dataclass(eq=False)
class FaceSample:
    crop: Crop
    quality: float
    time_s: float = 0.0
    box: Box = _EMPTY_BOX
    ape_log_odds: float | None = None  # Cached by the verifier.
    embedding: Floats | None = None  # Cached by the embedder.

    @classmethod
    def from_crop(cls, crop: Crop) -> "FaceSample":
        return cls(crop, assess_quality(crop).overall)


def select_best_samples(samples: Iterable[FaceSample]) -> list[FaceSample]:
    return sorted(samples, key=lambda sample: -sample.quality)[:MAX_SAMPLES]
