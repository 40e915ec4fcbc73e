"""Compare two face tracks by embedding similarity, to rejoin a track after a gap."""

from collections.abc import Callable, Sequence
from concurrent.futures import Executor, Future

from apetrap.faces.sample import FaceSample
from apetrap.faces.track import FaceTrack
from apetrap.identity.embedder import Embedder

# For held-out individuals, 0.1% of impostor pairs exceed a cosine similarity of 0.32.
MATCH_SIMILARITY = 0.4
_AMBIGUITY_MARGIN = 0.15
_MAX_COMPARED_SAMPLES = 2


class TrackMatcher:
    def __init__(
        self, get_embedder: Callable[[], Embedder], executor: Executor | None = None
    ) -> None:
        """With `executor`, tracking continues during a comparison, which takes seconds on a Pi."""
        self._get_embedder, self._executor = get_embedder, executor
        self._futures: dict[tuple[str, str], Future[bool]] = {}

    def match_tracks(self, earlier: FaceTrack, later: FaceTrack, wait: bool) -> bool | None:
        """Return whether both are one individual, or None while the result is pending."""
        samples = earlier.samples, later.samples
        if self._executor is None:
            return self._match_samples(*samples)
        key = earlier.key, later.key
        if key not in self._futures:
            self._futures[key] = self._executor.submit(self._match_samples, *samples)
        if not (wait or self._futures[key].done()):
            return None
        future = self._futures.pop(key)
        # After an exception both tracks are kept; classifying them raises it again, and reports it.
        return future.exception() is None and future.result()

    def _match_samples(self, earlier: Sequence[FaceSample], later: Sequence[FaceSample]) -> bool:
        embed = self._get_embedder().embed
        for count in range(1, _MAX_COMPARED_SAMPLES + 1):
            margin = (embed(earlier[:count]) @ embed(later[:count]).T).mean() - MATCH_SIMILARITY
            if abs(margin) > _AMBIGUITY_MARGIN:
                break
        return bool(margin > 0)
