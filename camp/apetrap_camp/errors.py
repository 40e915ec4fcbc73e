"""Error isolation for batches."""

from collections.abc import Iterator
from contextlib import contextmanager

from apetrap.errors import ErrorHandler, InputError, attribute_errors_to


@contextmanager
def report_errors(input_name: object, on_error: ErrorHandler) -> Iterator[None]:
    """Pass an exception in the block to `on_error`; an unexpected one names `input_name`."""
    try:
        with attribute_errors_to(input_name):
            yield
    except (InputError, OSError) as error:
        on_error(error)
