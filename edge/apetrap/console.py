"""Console output: results on stdout; log records and progress on stderr."""

import io
import json
import logging
import sys
import threading
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NoReturn

import click

from apetrap.errors import InputError, format_error

if TYPE_CHECKING:
    from tqdm import tqdm

logger = logging.getLogger(__name__)

_REDRAW_INTERVAL_S = 0.2
_LOG_INTERVAL_S = 20.0
_PROGRESS_LOCK = threading.RLock()


class _StderrHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if sys.stderr.isatty() and "tqdm" in sys.modules:
            sys.modules["tqdm"].tqdm.write(record.getMessage(), sys.stderr)  # above the bar
        else:
            print(record.getMessage(), file=sys.stderr, flush=True)


class _LogStream(io.StringIO):
    """Turns each of tqdm's redraws into one log record."""

    def write(self, text: str) -> int:
        if text.strip():
            logger.info(text.strip())
        return len(text)


def configure_logging() -> None:
    """Print the project's records, from level INFO, on stderr as bare messages."""
    for name in ("apetrap", "apetrap_camp", "apetrap_export", "benchmarks", "recipes", "__main__"):
        package_logger = logging.getLogger(name)
        package_logger.handlers, package_logger.propagate = [_StderrHandler()], False
        package_logger.setLevel(logging.INFO)


def track_progress(label: str, total: int, initial: int = 0) -> "tqdm[NoReturn]":
    """Return a tqdm that redraws one line on a terminal, and otherwise logs a line every 20 s."""
    from tqdm import tqdm

    # tqdm's defaults would start a monitor thread and multiprocessing's resource tracker.
    tqdm.monitor_interval = 0
    tqdm.set_lock(_PROGRESS_LOCK)
    is_terminal = sys.stderr.isatty()
    return tqdm(
        desc=label,
        total=total,
        initial=initial,
        file=sys.stderr if is_terminal else _LogStream(),
        bar_format="{desc}: "
        + "|{bar:20}| " * is_terminal
        + "{n_fmt} of {total_fmt}, {remaining} left{postfix}",
        delay=0 if is_terminal else _LOG_INTERVAL_S,
        mininterval=_REDRAW_INTERVAL_S if is_terminal else _LOG_INTERVAL_S,
        miniters=0,
        smoothing=0,
        position=0,
        leave=False,
    )


class ErrorReporter:
    """An ErrorHandler that logs and counts each error, to set the exit status after a batch."""

    def __init__(self) -> None:
        self.count = 0

    def __call__(self, error: InputError | OSError) -> None:
        self.count += 1
        logger.warning("Failed: %s", format_error(error))

    def exit_if_any(self) -> None:
        if self.count:
            raise click.exceptions.Exit(1)


def print_json(value: Any) -> None:
    click.echo(json.dumps(value, allow_nan=False))


def print_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    lines = ("  ".join(map(str.ljust, row, widths)).rstrip() for row in (header, *rows))
    click.echo("\n".join(lines))


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
