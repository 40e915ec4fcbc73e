"""An unexpected exception on one input is reported, and the batch continues."""

from pathlib import Path

import pytest

from apetrap.pipeline import images
from apetrap.pipeline.batch import processor
from support import list_tracks, run_cli


def inject_error(monkeypatch, module, name, failing_path):
    original = getattr(module, name)

    def read_or_raise(path, **options):
        if path == failing_path:
            raise ValueError("injected")
        return original(path, **options)

    monkeypatch.setattr(module, name, read_or_raise)


def run_failing_batch(failing_path, *arguments):
    result = run_cli(*arguments, "--json", exit_code=1)
    failures = [line for line in result.stderr.splitlines() if line.startswith("Failed")]
    assert failures == [f"Failed: {failing_path}: unexpected ValueError: injected"]
    return result.json_lines


def test_run_continues_after_unexpected_exception(fredy_clip, bundle, tmp_path, monkeypatch):
    paths, card = [tmp_path / f"{index}.mp4" for index in range(3)], tmp_path / "card"
    for index, path in enumerate(paths):
        path.write_bytes(fredy_clip.read_bytes() + bytes(8 + index))
    inject_error(monkeypatch, processor, "VideoReader", paths[1])
    run_failing_batch(paths[1], "run", *paths, "--bundle", bundle, "--card", card, "--jobs", 1)
    assert [Path(track["source"]) for track in list_tracks(card)] == paths[::2]


@pytest.mark.parametrize("command", ["detect", "identify"])
def test_image_batch_continues_after_unexpected_exception(photos, bundle, monkeypatch, command):
    paths = sorted(photos.glob("*/1.jpg"))
    inject_error(monkeypatch, images, "read_image", paths[1])
    options = ("--bundle", bundle) if command == "identify" else ()
    lines = run_failing_batch(paths[1], command, *paths, *options)
    assert [Path(line["path"]) for line in lines] == [paths[0], paths[2]]


def test_track_by_folder_skips_image_with_unexpected_exception(photos, bundle, monkeypatch):
    path = photos / "Sumatra/1.jpg"
    inject_error(monkeypatch, images, "read_image", path)
    lines = run_failing_batch(path, "identify", photos, "--bundle", bundle, "--track-by-folder")
    assert [line["individual"] for line in lines] == ["Fredy", "Sumatra", "Victor"]


def test_track_by_folder_skips_directory_with_unexpected_exception(photos, bundle, monkeypatch):
    original = images.ImageIdentifier._identify_samples

    def identify_or_raise(identifier, samples):
        identification = original(identifier, samples)
        if identification.top_candidate_name == "Sumatra":
            raise ValueError("injected")
        return identification

    monkeypatch.setattr(images.ImageIdentifier, "_identify_samples", identify_or_raise)
    arguments = ("identify", photos, "--bundle", bundle, "--track-by-folder")
    lines = run_failing_batch(photos / "Sumatra", *arguments)
    assert [line["individual"] for line in lines] == ["Fredy", "Victor"]
