"""Re-identify bodies after a merge or an occlusion, by elastic graph matching."""

import math
from collections.abc import Sequence

import cv2
import numpy as np

from apetrap.arrays import Floats, Image
from apetrap.boxes import Box
from apetrap.imaging import resize_image
from apetrap.tracking.body import Body

_FEATURE_MAP_SIZE = 12, 24
# A graph is the feature vectors at a 5 x 3 grid of nodes.
_NODE_ROWS, _NODE_COLUMNS = (axis.ravel() for axis in np.mgrid[4:21:4, 4:9:2])
_NODE_SHIFTS = np.mgrid[-2:3, -2:3].reshape(2, -1).T
_BGR_TO_OPPONENT = np.array([[0.2, 0.2, 0.2], [0, -1.5, 1.5], [1.5, -0.75, -0.75]], np.float32) / 40
_DEFORMATION_COST = 0.03
_UPDATE_INTERVAL_S = 0.3
_UPDATE_WEIGHT = 0.3
_MAX_SHRINK_PER_S = 0.1
_MIN_HEIGHT_FRACTION = 0.9
_GATING_SIZES_PER_S = 1.3
_CURRENT_IDENTITY_COST_FACTOR = 0.8  # Position is prior evidence for the current identity.
_MIN_COST_MARGIN = 0.2
# A match between these two costs recovers the id, but counts as ambiguous.
_MAX_CERTAIN_COST = 0.6
_MAX_RECOVERY_COST = 0.8


def compute_merge_ratio(first: Box, second: Box) -> float:
    """Return c / (a + b): the distance of two inscribed ellipses over their radii along it."""
    (x1, y1), (x2, y2) = first.centre, second.centre
    dx, dy = 2 * (x2 - x1), 2 * (y2 - y1)
    if not (dx or dy):
        return 0.0
    first_radius = 1 / math.hypot(dx / first.width, dy / first.height)
    return 1 / (first_radius + 1 / math.hypot(dx / second.width, dy / second.height))


def merge_groups(first: Body, second: Body) -> None:
    group = first.identity.group | second.identity.group | {first.identity.id, second.identity.id}
    first.identity.group = second.identity.group = group


def leave_group(body: Body, is_certain: bool) -> None:
    body.identity.group = frozenset()
    body.identity.ambiguity_count += not is_certain


def update_appearance(body: Body, image: Image, time_s: float) -> None:
    identity = body.identity
    elapsed_s = time_s - identity.graph_time_s
    # A box that shrinks quickly indicates occlusion, which must not enter the graph.
    height_px = identity.graph_height_px * (1 - _MAX_SHRINK_PER_S * elapsed_s)
    is_complete = body.box.height > height_px * _MIN_HEIGHT_FRACTION
    if identity.graph is None or (elapsed_s >= _UPDATE_INTERVAL_S and is_complete):
        graph = _compute_feature_map(image, body.box)[_NODE_ROWS, _NODE_COLUMNS]
        previous = graph if identity.graph is None else identity.graph
        identity.graph = previous + _UPDATE_WEIGHT * (graph - previous)
        identity.graph_height_px, identity.graph_time_s = body.box.height, time_s


def reassign_identity(body: Body, bodies: Sequence[Body], image: Image) -> None:
    """Give a body that has left its group the identity of the best-matching member."""
    group = body.identity.group
    members = [member for member in bodies if member.identity.group and member.identity.id in group]
    costs = _compute_costs(body, members, image)
    is_certain = False
    if body in costs:
        biased_costs = costs | {body: costs[body] * _CURRENT_IDENTITY_COST_FACTOR}
        best = min(biased_costs, key=biased_costs.__getitem__)
        body.identity, best.identity = best.identity, body.identity
        limits = [costs.get(member, 0) - _MIN_COST_MARGIN for member in members if member != best]
        is_certain = costs[best] < min([_MAX_CERTAIN_COST, *limits])
    leave_group(body, is_certain)


def find_predecessor(
    new_body: Body, bodies: Sequence[Body], image: Image, time_s: float
) -> Body | None:
    """Return the lost or grouped body that `new_body` continues, if any."""
    candidates = []
    for body in bodies:
        elapsed_s = time_s - body.isolated_s
        height_px = max(body.identity.graph_height_px, body.box.height)
        size_px = body.box.size * height_px / body.box.height
        radius_px = _GATING_SIZES_PER_S * (1 + min(elapsed_s, 1.5)) * size_px
        is_near = math.dist(body.box.centre, new_body.box.centre) < radius_px
        height_ratio = new_body.box.height / height_px
        if body.is_confirmed and elapsed_s > 0 and is_near and 0.6 < height_ratio < 1.7:
            candidates.append(body)
    costs = _compute_costs(new_body, candidates, image)
    for body in sorted(costs, key=costs.__getitem__):
        # A visible body must match `new_body` better than it matches its current box.
        own_cost = _compute_costs(body, [body], image)[body] if body.visible_fraction else math.inf
        if costs[body] < min(_MAX_RECOVERY_COST, own_cost):
            cost = costs.pop(body)
            second_cost = min(costs.values(), default=math.inf)
            is_ambiguous = cost > _MAX_CERTAIN_COST or second_cost - _MIN_COST_MARGIN < cost
            body.identity.ambiguity_count += is_ambiguous
            return body
    return None


def _compute_costs(query: Body, candidates: Sequence[Body], image: Image) -> dict[Body, float]:
    if not candidates:
        return {}
    feature_map = _compute_feature_map(image, query.box)
    graphs = ((body, body.identity.graph) for body in candidates)
    return {body: _match_graph(graph, feature_map) for body, graph in graphs if graph is not None}


def _compute_feature_map(image: Image, box: Box) -> Floats:
    """Return smoothed luminance, two opponent colours and the two luminance derivatives."""
    crop = resize_image(image[box.get_slices(image.shape)], *_FEATURE_MAP_SIZE).astype(np.float32)
    channels = cv2.GaussianBlur(cv2.transform(crop, _BGR_TO_OPPONENT), (3, 3), 0)
    gradients = [cv2.Sobel(channels[..., 0], -1, dx, 1 - dx, ksize=1, scale=0.5) for dx in (0, 1)]
    return np.dstack([channels, *gradients])


def _match_graph(graph: Floats, feature_map: Floats) -> float:
    """Return the mean node cost: feature distance plus deviation from the best rigid shift."""
    rows, columns = _NODE_ROWS + _NODE_SHIFTS[:, :1], _NODE_COLUMNS + _NODE_SHIFTS[:, 1:]
    distances = np.linalg.norm(feature_map[rows, columns] - graph, axis=2)
    rigid_shift = _NODE_SHIFTS[distances.sum(1).argmin()]
    deformation = ((_NODE_SHIFTS - rigid_shift) ** 2).sum(1)
    return float((distances + _DEFORMATION_COST * deformation[:, None]).min(0).mean())
