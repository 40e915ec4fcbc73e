"""The models that a run uses."""

from typing import NamedTuple

from apetrap.faces.detector import Detector
from apetrap.identity.bundle import Bundle
from apetrap.identity.embedder import Embedder
from apetrap.identity.recogniser import Recogniser


class Models(NamedTuple):
    detector: Detector
    embedder: Embedder
    recogniser: Recogniser | None
    bundle_id: str | None

    @classmethod
    def from_bundle(cls, bundle: Bundle | None) -> "Models":
        if bundle is None:
            return cls(Detector(), Embedder(), None, None)
        return cls(Detector(), bundle.embedder, bundle.recogniser, bundle.id)
