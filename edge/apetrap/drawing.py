"""Draw boxes, arrows and captions on images."""

import unicodedata

import cv2

from apetrap.arrays import Floats, Image
from apetrap.boxes import Box

Colour = tuple[int, int, int]
GREEN: Colour = (110, 220, 80)
AMBER: Colour = (40, 190, 255)
RED: Colour = (110, 110, 255)
WHITE: Colour = (235, 235, 235)
_FONT = cv2.FONT_HERSHEY_SIMPLEX


def draw_box(image: Image, box: Box, colour: Colour, caption: str = "", thin: bool = False) -> None:
    scale = max(len(image) / 900, 0.4)
    corners = (round(box.left), round(box.top)), (round(box.right), round(box.bottom))
    cv2.rectangle(image, *corners, colour, 1 if thin else max(round(3 * scale), 1))
    if caption:
        draw_caption(image, caption, corners[0], colour, scale)


def draw_direction_arrow(image: Image, box: Box, direction: Floats, colour: Colour) -> None:
    """Draw the projection of the 3-D unit vector `direction` from the centre of `box`."""
    points = (box.centre + radius * box.size * direction[:2] for radius in (0.35, 1.1))
    start, end = (point.round().astype(int).tolist() for point in points)
    cv2.arrowedLine(image, start, end, colour, max(len(image) // 300, 1), cv2.LINE_AA)


def draw_caption(
    image: Image, text: str, bottom_left: tuple[int, int], colour: Colour, scale: float = 0.4
) -> None:
    """Draw black text on a `colour` rectangle, clamped to the image."""
    if cv2.getVersionMajor() < 5:  # OpenCV 4 fonts are ASCII only.
        text = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()
    text = text.encode(errors="replace").decode()
    (width, height), descent = cv2.getTextSize(text, _FONT, scale, 1)
    width, height = width + 6, height + descent + 4
    left = max(min(bottom_left[0], image.shape[1] - width), 0)
    bottom = max(bottom_left[1], height)
    cv2.rectangle(image, (left, bottom - height), (left + width, bottom), colour, cv2.FILLED)
    origin = left + 3, bottom - descent - 2
    cv2.putText(image, text, origin, _FONT, scale, (0, 0, 0), 1, cv2.LINE_AA)
