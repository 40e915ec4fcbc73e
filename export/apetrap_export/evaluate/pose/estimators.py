"""Head-pose estimators, each from a face crop to a rotation vector."""

from collections.abc import Callable

import numpy as np
from scipy.spatial.transform import Rotation

from apetrap.arrays import Floats
from apetrap.faces.face import Crop
from apetrap.faces.pose import estimate_head_rotation

# Eyes and mouth of a mean head, in head sizes from the centre of its box.
_MEAN_LANDMARKS = np.array([[-0.14, -0.19, -0.24], [0.14, -0.19, -0.24], [0, 0.31, -0.38]])


def fit_rotation_to_landmarks(crop: Crop) -> Floats:
    """Orthonormalise the linear projection from the mean head to the crop's landmarks."""
    assert crop.landmarks is not None
    offsets_px = (crop.landmarks - 0.5) * crop.pixels.shape[1::-1]
    projection = np.linalg.solve(_MEAN_LANDMARKS, offsets_px).T
    left_vectors, _, right_vectors = np.linalg.svd(projection, full_matrices=False)
    rows = left_vectors @ right_vectors
    return np.asarray(Rotation.from_matrix(np.vstack([rows, np.cross(*rows)])).as_rotvec())


ESTIMATORS: dict[str, Callable[[Crop], Floats]] = {
    "network": lambda crop: estimate_head_rotation(crop.pixels),
    "landmarks": fit_rotation_to_landmarks,
}
