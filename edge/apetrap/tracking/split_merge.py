"""Split a body that covers two animals, and merge bodies that are fragments of one animal."""

from itertools import combinations

from apetrap.arrays import Image
from apetrap.boxes import Box
from apetrap.tracking.blobs import compute_projection, find_blobs, find_runs
from apetrap.tracking.body import Body

_VALLEY_FRACTION = 0.3
_MIN_SIDE_MASS_RATIO = 0.3
_WIDE_ASPECT_RATIO = 1.3
_MIN_OVERLAP = 0.6
_MIN_ISOLATED_HITS = 4  # A body with this many is merged only after a longer delay.
_NEW_MERGE_DELAY_S = 0.3
_STACKED_MERGE_DELAY_S = 1.0
_OVERLAP_MERGE_DELAY_S = 4.0


def are_adjacent(first: Box, second: Box) -> bool:
    """Return whether the boxes overlap when both are enlarged by 10%."""
    (x1, y1), (x2, y2) = first.centre, second.centre
    overlaps_in_x = abs(x1 - x2) < 0.55 * (first.width + second.width)
    return overlaps_in_x and abs(y1 - y2) < 0.55 * (first.height + second.height)


def split_body(body: Body, foreground: Image) -> None:
    """Shrink `body` to one side of a valley. The other side is later detected as a new body."""
    side = _find_larger_side(foreground, body.box)
    if side and (blobs := find_blobs(foreground, side, 4)):
        body.reset_to_blob(blobs[0])


def merge_fragments(bodies: list[Body], foreground: Image, time_s: float) -> list[Body]:
    """Return `bodies` without those that are a limb or a duplicate of another."""
    fragments: set[Body] = set()
    for pair in combinations(bodies, 2):
        if fragments.intersection(pair) or not are_adjacent(pair[0].box, pair[1].box):
            continue
        fragment, parent = sorted(
            pair, key=lambda body: (body.isolated_hit_count >= _MIN_ISOLATED_HITS, body.mass_px)
        )
        hull = parent.box.get_hull(fragment.box)
        if _is_fragment(fragment, parent, hull, time_s) and not _find_larger_side(foreground, hull):
            fragments.add(fragment)
            other_ids = parent.identity.group - {parent.identity.id, fragment.identity.id}
            can_resize = fragment.is_confirmed and parent.is_confirmed and not other_ids
            if can_resize and (blobs := find_blobs(foreground, hull, 4)):
                parent.reset_to_blob(blobs[0])
    return [body for body in bodies if body not in fragments]


def _is_fragment(body: Body, parent: Body, hull: Box, time_s: float) -> bool:
    if body.isolated_hit_count < _MIN_ISOLATED_HITS:
        return time_s - body.created_s >= _NEW_MERGE_DELAY_S
    box, contact_s = body.box, time_s - max(body.isolated_s, parent.isolated_s)
    if contact_s > _OVERLAP_MERGE_DELAY_S and box.compute_overlap(parent.box) > _MIN_OVERLAP:
        return True
    overlap_px = min(box.right, parent.box.right) - max(box.left, parent.box.left)
    is_stacked = overlap_px > _MIN_OVERLAP * box.width and box.height < 0.6 * hull.height
    return is_stacked and contact_s > _STACKED_MERGE_DELAY_S


def _find_larger_side(foreground: Image, box: Box) -> Box | None:
    """Return the side with more mass, if a valley in the column sums divides `box`."""
    rows, columns = box.get_slices(foreground.shape)
    projection = compute_projection(foreground[rows, columns], 0)
    runs = find_runs(projection, _VALLEY_FRACTION * projection.max(), 0)
    if len(runs) < 2:
        return None
    sides = [(int(projection[start:stop].sum()), start, stop) for start, stop in runs]
    (mass, start, stop), (minor_mass, minor_start, minor_stop) = sorted(sides, reverse=True)[:2]
    gap_px = max(start, minor_start) - min(stop, minor_stop)
    width_px, height_px = min(stop - start, minor_stop - minor_start), rows.stop - rows.start
    # A tree trunk in front of a walking ape also makes a valley, so a wide box needs a wide gap.
    min_gap_ratio = 0.8 if box.width > _WIDE_ASPECT_RATIO * height_px else 0
    if minor_mass > _MIN_SIDE_MASS_RATIO * mass and gap_px >= min_gap_ratio * width_px:
        return Box(columns.start + start, rows.start, stop - start, height_px)
    return None
