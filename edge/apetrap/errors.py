"""Errors that are reported as one line, without a traceback."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

_MODULES_BY_EXTRA = {
    "camp": "dateutil flask jinja2 matplotlib openpyxl pillow_heif pyproj scipy skl2onnx sklearn",
    "cluster": "distributed",
    "pi": "gpiozero picamera2 smbus2",
    "train": "onnx onnxscript timm torch",
}


class InputError(Exception):
    """A file or option cannot be used. The message names it and the cause."""


class UnknownFormatError(InputError):
    """A file's content is not in any of the formats that its reader supports."""


ErrorHandler = Callable[[InputError | OSError], None]


def raise_error(error: Exception) -> None:
    raise error


def ignore_error(error: Exception) -> None:
    pass


@contextmanager
def attribute_errors_to(input_name: object) -> Iterator[None]:
    """Convert an unexpected exception to an InputError naming the input, so a batch continues."""
    try:
        yield
    except (InputError, OSError, ModuleNotFoundError):
        raise
    except Exception as error:
        raise InputError(f"{input_name}: unexpected {type(error).__name__}: {error}") from error


def format_error(error: InputError | OSError | ModuleNotFoundError) -> str:
    """Return a one-line message. Re-raise a ModuleNotFoundError that no extra would fix."""
    if isinstance(error, ModuleNotFoundError):
        package = str(error.name).partition(".")[0]
        for extra, modules in _MODULES_BY_EXTRA.items():
            if package in modules.split():
                return (
                    f"this needs the '{extra}' extra:"
                    f" in apetrap's directory, run pip install '.[{extra}]'"
                )
        raise error
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    return str(error)
