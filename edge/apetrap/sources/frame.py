"""A timestamped frame, whose pixels are read lazily."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

from apetrap.arrays import Image
from apetrap.boxes import Box
from apetrap.imaging import scale_image, subsample_image

LOW_RES_SIDE_PX = 400
SUBSAMPLE_STEP_PX = 3


@dataclass
class Frame:
    """Pixels can be read only until the source yields its next frame."""

    index: int
    time_s: float
    """Since the source's first frame; strictly increasing."""
    read_image: Callable[[], Image]
    read_low_res_image: Callable[[], Image] | None = None
    size: tuple[int, int] | None = None
    """Width and height. With `read_low_res_image`, motion detection never reads `image`."""
    # Not cached_property: in Python 3.11 it holds one lock for all instances and threads.
    _image: Image | None = field(default=None, init=False, repr=False)
    _low_res_image: Image | None = field(default=None, init=False, repr=False)

    @property
    def image(self) -> Image:
        if self._image is None:
            self._image = self.read_image()
        return self._image

    @property
    def low_res_image(self) -> Image:
        if self._low_res_image is None:
            self._low_res_image = (self.read_low_res_image or self._downscale_image)()
        return self._low_res_image

    @property
    def subsampled_image(self) -> Image:
        """Every third pixel of `low_res_image`, taken from `image` where that is cheaper."""
        if self.read_low_res_image or (factor := self._downscale_factor) > 2:
            return subsample_image(self.low_res_image, SUBSAMPLE_STEP_PX)
        return subsample_image(self.image, SUBSAMPLE_STEP_PX * factor)

    @property
    def bounds(self) -> Box:
        return Box(0, 0, *(self.size or self.image.shape[1::-1]))

    @property
    def _downscale_factor(self) -> int:
        """A power of two, for OpenCV's fast resize path."""
        return 1 << max(math.ceil(math.log2(max(self.image.shape) / LOW_RES_SIDE_PX)), 0)

    def _downscale_image(self) -> Image:
        factor = self._downscale_factor
        return scale_image(self.image, 1 / factor) if factor > 1 else self.image
