"""Read boxes in MOTChallenge format."""

import math
import re
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from apetrap.boxes import Box
from apetrap.errors import InputError
from apetrap_export.tables import read_text

MAX_FRAME = 2_000_000


class TrackedBox(NamedTuple):
    id: int
    box: Box
    slant_deg: float | None = None


BoxesByFrame = dict[int, list[TrackedBox]]
"""Frame indices and pixel coordinates are 0-based."""


def read_mot(path: Path) -> BoxesByFrame:
    """Rows with 0 in the seventh column are ignored, as the format specifies."""
    boxes: BoxesByFrame = defaultdict(list)
    for line_number, line in enumerate(read_text(path).splitlines(), 1):
        cells = _split_line(line)
        if not any(cells) or (not boxes and not cells[0][:1].isdigit()):  # a title or header
            continue
        try:
            frame, track_id, left, top, width, height = values = list(map(float, cells[:6]))
            if not (math.isfinite(sum(values)) and 1 <= frame <= MAX_FRAME) or min(values[4:]) < 0:
                raise ValueError
        except ValueError:
            raise InputError(
                f"{path}: line {line_number} must start with six numbers:"
                f" frame (1 to {MAX_FRAME:,}), id, left, top, width and height"
            ) from None
        frame_boxes = boxes[int(frame) - 1]
        if any(box.id == track_id for box in frame_boxes):
            raise InputError(
                f"{path}: line {line_number}: id {track_id:.0f} is in frame {frame:.0f} twice"
            )
        if not re.fullmatch(r"0(\.0*)?", "".join(cells[6:7])):
            frame_boxes.append(TrackedBox(int(track_id), Box(left - 1, top - 1, width, height)))
    return dict(boxes)


def _split_line(line: str) -> list[str]:
    # With any other delimiter present, a comma is a decimal separator.
    line = line.replace(",", ".") if re.search(r"[;\t|]", line) else line
    return [cell.strip("\"' ") for cell in re.split(r" *[,;\t|] *| +", line.strip())]
