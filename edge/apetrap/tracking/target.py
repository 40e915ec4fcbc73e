"""The body tracker's output."""

import math
from dataclasses import dataclass

from apetrap.boxes import Box


@dataclass
class SceneChanges:
    last_motion_s: float = -math.inf
    last_global_change_s: float = -math.inf


@dataclass(frozen=True)
class Target:
    id: int
    box: Box  # In source pixels.
    slant_deg: float = 0.0
    group: frozenset[int] = frozenset()  # Ids in an unresolved merge, including `id`.
    ambiguity_count: int = 0  # Incremented whenever `id` may have switched to another animal.
    has_travelled: bool = False  # Distinguishes animals from foliage and lighting changes.
    still_s: float = 0.0
    is_obscured: bool = False  # `box` is accurate enough for face detection, but not for output.

    @property
    def tracklet_key(self) -> tuple[int, int]:
        """Constant for as long as no identity switch is suspected."""
        return self.id, self.ambiguity_count
