"""File changes as data, so that provisioning can list them before it applies them."""

from pathlib import Path

from apetrap.storage.atomic import write_atomically

FileState = bytes | Path | None
"""A file's content, a symbolic link's target, or None for no file."""
Changes = dict[Path, FileState]
"""Applied in insertion order."""


def filter_changes(states: Changes) -> Changes:
    """Keep only the files that are not yet in their required state."""
    return {path: state for path, state in states.items() if _read_file_state(path) != state}


def apply_changes(changes: Changes) -> None:
    for path, state in changes.items():
        if isinstance(state, bytes):
            write_atomically(path, state)
            if state.startswith(b"#!"):
                path.chmod(0o755)
            continue
        path.unlink(missing_ok=True)
        if state:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.symlink_to(state)


def read_text(path: Path) -> str:
    """Return the text with LF line endings, or "" if there is no file."""
    return path.read_text("utf-8-sig", "surrogateescape") if path.is_file() else ""


def encode_text(text: str) -> bytes:
    return text.encode("utf-8", "surrogateescape")


def _read_file_state(path: Path) -> FileState:
    return path.readlink() if path.is_symlink() else path.read_bytes() if path.exists() else None
