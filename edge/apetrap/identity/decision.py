"""The decision rule: a confidence threshold, and mutual exclusion between concurrent faces."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from apetrap.storage.record import Candidate

_MAX_ODDS = 1e4


@dataclass(frozen=True)
class Identification:
    candidates: list[Candidate]
    """In descending order of score."""
    confidence: float
    """The probability that the first candidate is correct."""
    enrolled_probability: float = 0.0
    """The probability that the face belongs to any enrolled individual."""
    is_probably_enrolled: bool = False

    @property
    def top_candidate_name(self) -> str | None:
        return self.candidates[0].individual if self.candidates else None

    @property
    def odds(self) -> float:
        return self.confidence / max(1 - self.confidence, 1 / _MAX_ODDS)

    def get_accepted_name(self, min_confidence: float) -> str | None:
        return self.top_candidate_name if self.confidence > min_confidence else None

    def apply_mutual_exclusion(
        self, concurrent: Iterable["Identification"], claimed_odds: float = 0
    ) -> "Identification":
        """Condition the confidence on the `concurrent` faces being other individuals.

        Faces with the same top candidate divide its probability in proportion to their odds, so
        at most one exceeds 0.5. `claimed_odds` is the sum for faces that were classified earlier.
        """
        competing_odds = claimed_odds + sum(
            face.odds for face in concurrent if face.top_candidate_name == self.top_candidate_name
        )
        if not competing_odds:
            return self
        return replace(self, confidence=self.odds / (1 + self.odds + competing_odds))


EMPTY_IDENTIFICATION = Identification([], 0.0)


def resolve_name_conflicts(faces: Sequence[Identification]) -> list[Identification]:
    """Apply mutual exclusion between all the faces of one image."""
    return [
        face.apply_mutual_exclusion([*faces[:index], *faces[index + 1 :]])
        for index, face in enumerate(faces)
    ]
