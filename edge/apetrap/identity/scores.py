"""A classifier's output for each frame of a track."""

from typing import NamedTuple

import numpy as np

from apetrap.arrays import Floats, Integers


class FrameScores(NamedTuple):
    scores: Floats
    """Shape (frames, individuals); higher is more likely."""
    confidences: Floats
    """Shape (frames, measures): the input of the frame weighting."""
    embeddings: Floats | None = None
    """If present, used to discount near-duplicate frames."""

    def select_frames(self, indices: Integers) -> "FrameScores":
        embeddings = None if self.embeddings is None else self.embeddings[indices]
        return FrameScores(self.scores[indices], self.confidences[indices], embeddings)


def get_top_two(scores: Floats) -> tuple[Floats, Floats]:
    """Return each row's largest and second largest value; the second is 0 for one column."""
    if scores.shape[-1] == 1:
        return scores[..., 0], np.zeros(scores.shape[:-1])
    partitioned = np.partition(scores, -2, axis=-1)
    return partitioned[..., -1], partitioned[..., -2]


def normalise_rows(rows: Floats) -> Floats:
    return np.asarray(rows / (np.linalg.norm(rows, axis=-1, keepdims=True) + 1e-9))


def sum_rows_by_label(rows: Floats, labels: Integers) -> Floats:
    """Return one float32 row for each label from 0 to the largest."""
    sums = np.zeros((labels.max() + 1, rows.shape[1]), np.float32)
    np.add.at(sums, labels, rows)
    return sums
