"""Array type aliases. The dtypes are not enforced, because OpenCV's stubs erase them."""

from typing import Any, TypeAlias

from numpy.typing import NDArray

Image: TypeAlias = NDArray[Any]  # uint8: (height, width, 3) BGR, or (height, width) if greyscale
Floats: TypeAlias = NDArray[Any]
Integers: TypeAlias = NDArray[Any]
Booleans: TypeAlias = NDArray[Any]
Strings: TypeAlias = NDArray[Any]
