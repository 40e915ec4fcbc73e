"""Load shedding in the frame buffer, and the compression of its frames."""

from collections import Counter
from itertools import pairwise

import cv2
import numpy as np
import pytest

from apetrap.boxes import Box
from apetrap.pipeline.frame_buffer import (
    MAX_BUFFER_BYTES,
    MAX_BUFFER_FRAMES,
    BufferEntry,
    FrameBuffer,
)
from apetrap.pipeline.regions import compress_frame
from apetrap.sources.frame import Frame
from apetrap_export.demo import render


def fill_buffer(frames, capacity):
    """Put (time_s, score, target_id) tuples, and return those that were not shed."""
    buffer, size_bytes = FrameBuffer(), MAX_BUFFER_BYTES // capacity
    for frame in frames:
        time_s, score, target_id = frame
        buffer.put_entry(BufferEntry(frame, time_s, size_bytes, score, frozenset([target_id])))
        assert buffer.size_bytes <= MAX_BUFFER_BYTES
        assert buffer.entry_count <= MAX_BUFFER_FRAMES
    kept = [buffer.take_item() for _ in range(buffer.entry_count)]
    assert (buffer.shed_count, buffer.size_bytes) == (len(frames) - len(kept), 0)
    assert kept == sorted(kept)
    assert kept[-1] == frames[-1]
    return kept


def test_moderate_overload_thins_evenly_and_keeps_higher_scores():
    frames = [(index / 10, 1 + index % 2, 1) for index in range(100)]
    kept = fill_buffer(frames, 60)
    assert max(later[0] - earlier[0] for earlier, later in pairwise(kept)) < 0.21
    assert sum(score == 2 for _, score, _ in kept) == 50


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("pause_s", [0, 3])
def test_heavy_overload_keeps_consecutive_frames_of_every_visit(seed, pause_s):
    rng, frames, time_s = np.random.default_rng(seed), [], 0.0
    for visit, frame_count in enumerate(rng.choice([10, 15, 30, 200], 12)):
        score = rng.uniform(1, 10)
        frames += [(time_s + index / 10, score, visit) for index in range(frame_count)]
        time_s += frame_count / 10 + pause_s
    kept = fill_buffer(frames, 100)
    linkable_counts = Counter(
        first[2]
        for first, last in zip(kept, kept[2:], strict=False)
        if first[2] == last[2] and last[0] - first[0] < 0.65
    )
    assert set(linkable_counts) == set(range(12))


def test_frame_count_is_bounded_for_small_frames():
    frames = [(index / 5, 1, 1) for index in range(2 * MAX_BUFFER_FRAMES)]
    times_s = [time_s for time_s, *_ in fill_buffer(frames, 10**6)]
    assert max(np.diff(times_s)) < 7


def test_oversized_frame_replaces_all_others():
    buffer = FrameBuffer()
    for index in range(3):
        buffer.put_entry(BufferEntry(index, index / 10, 2 * MAX_BUFFER_BYTES))
    assert (buffer.take_item(), buffer.shed_count) == (2, 2)


@pytest.mark.parametrize("scale", [1.0, 0.5])
def test_compressed_frame_keeps_detail_only_in_regions(scale):
    image, region = render.render_foliage((1280, 720), 0), Box(901.5, -20, 500, 333)
    frame, size_bytes = compress_frame(Frame(7, 1.5, image.view), [(region, scale)])
    errors = cv2.absdiff(frame.image, image)
    assert (frame.index, frame.time_s, frame.bounds) == (7, 1.5, Box(0, 0, 1280, 720))
    assert errors[region.get_slices(image.shape)].mean() < 0.7 * errors[400:].mean() < 5
    assert size_bytes < image.nbytes / 20
    blurred = cv2.GaussianBlur(image, (0, 0), 3)
    assert compress_frame(Frame(0, 0, blurred.view), [(region, scale)])[1] < 0.9 * size_bytes
