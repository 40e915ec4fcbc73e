"""Assign each finished track a name or a drop reason."""

import math
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass

from apetrap.faces.sample import FaceSample
from apetrap.faces.track import TrackSnapshot
from apetrap.identity.decision import EMPTY_IDENTIFICATION, Identification
from apetrap.pipeline.models import Models
from apetrap.pipeline.serialisation import SourceInfo, serialise_track
from apetrap.settings import FaceSettings, Settings
from apetrap.storage.record import DropReason, DropRecord, StoredTrack
from apetrap.tracking.trajectory import Trajectory

_MAX_CLAIMS_PER_NAME = 8
# Early stopping at these confidences lost no correct names on 526 validation tracks.
_EARLY_ACCEPT_CONFIDENCE = 0.97
_MIN_CONFIDENCE_PER_SAMPLE = 0.06


@dataclass(frozen=True)
class TrackClassification:
    identification: Identification = EMPTY_IDENTIFICATION
    individual: str | None = None
    drop_reason: DropReason | None = None
    """Why the track has no name. A tentative or unknown track may be stored all the same."""
    is_tentative: bool = False

    @property
    def has_usable_face(self) -> bool:
        return self.drop_reason in (None, "unknown", "name_taken")


class TrackClassifier:
    """Use one per source: it records recent claims to each name, for mutual exclusion."""

    def __init__(self, models: Models, settings: Settings) -> None:
        self._models, self._settings = models, settings
        self._claims: dict[str, deque[tuple[str, Trajectory, float]]] = {}

    def classify_track(
        self, track: TrackSnapshot, concurrent_tracks: Sequence[TrackSnapshot]
    ) -> TrackClassification:
        if reason := get_early_drop_reason(track, self._settings.faces):
            return TrackClassification(drop_reason=reason)
        if not self._models.detector.verifier.verify_samples(track.samples):
            return TrackClassification(drop_reason="not_an_ape")
        min_confidence = self._settings.identity.min_confidence
        independent = self._identify_track(track)
        name = independent.get_accepted_name(min_confidence)
        if name is None:
            return TrackClassification(
                independent, None, "unknown", independent.is_probably_enrolled
            )

        claimed_odds = sum(
            odds
            for key, trajectory, odds in self._claims.get(name, ())
            if key != track.key and trajectory.overlaps_in_time(track.trajectory)
        )
        concurrent = map(self._identify_track, concurrent_tracks)
        joint = independent.apply_mutual_exclusion(concurrent, claimed_odds)
        if joint.get_accepted_name(min_confidence):
            self.record_claim(name, track.key, track.trajectory)
            return TrackClassification(joint, name)
        self.record_claim(name, track.key, track.trajectory, independent.odds)
        return TrackClassification(joint, None, "name_taken", is_tentative=True)

    def record_claim(
        self, name: str, track_key: str, trajectory: Trajectory, odds: float = math.inf
    ) -> None:
        """Infinite `odds` mark an assigned name, which no overlapping track can then receive."""
        claims = self._claims.setdefault(name, deque(maxlen=_MAX_CLAIMS_PER_NAME))
        claims.append((track_key, trajectory, odds))

    def create_result(
        self, track: TrackSnapshot, classification: TrackClassification, source_info: SourceInfo
    ) -> StoredTrack | DropRecord:
        reason, card = classification.drop_reason, self._settings.card
        is_kept = card.keep_unknown or (classification.is_tentative and card.keep_tentative)
        if reason and not (classification.has_usable_face and is_kept):
            return create_drop(track, reason)
        return serialise_track(
            track,
            _get_usable_samples(track, self._settings.faces),
            source_info,
            classification.identification,
            classification.individual,
            self._models.embedder,
            self._models.bundle_id,
            classification.is_tentative and card.keep_tentative,
        )

    def _identify_track(self, track: TrackSnapshot) -> Identification:
        models, settings, identification = self._models, self._settings, EMPTY_IDENTIFICATION
        if not (samples := _get_usable_samples(track, settings.faces)):
            return identification
        for subset in models.embedder.embed_incrementally(samples):
            if models.recogniser is None:
                continue
            identification = models.recogniser.identify_samples(subset)
            confidence = identification.confidence
            if confidence > max(_EARLY_ACCEPT_CONFIDENCE, settings.identity.min_confidence):
                break
            # No early rejection with keep_unknown: the review needs the most accurate candidates.
            is_rejected = confidence < _MIN_CONFIDENCE_PER_SAMPLE * len(subset)
            if is_rejected and not settings.card.keep_unknown:
                break
        return identification


def get_early_drop_reason(track: TrackSnapshot, settings: FaceSettings) -> DropReason | None:
    """Apply the checks that need no inference."""
    if not settings.is_long_enough(track.detection_count, track.end_s - track.start_s):
        return "too_short"
    if not track.is_confirmed:
        return "not_an_ape"
    return None if _get_usable_samples(track, settings) else "poor_quality"


def create_drop(track: TrackSnapshot, reason: DropReason) -> DropRecord:
    return DropRecord(round(track.start_s, 3), round(track.end_s, 3), track.detection_count, reason)


def _get_usable_samples(track: TrackSnapshot, settings: FaceSettings) -> list[FaceSample]:
    return [sample for sample in track.samples if sample.quality >= settings.min_quality]
