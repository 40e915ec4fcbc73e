"""Bundles and settings on the boot partition."""

import shutil

from support import list_individuals


def test_invalid_inbox_files_fall_back_to_last_valid(pi, bundle, tmp_path):
    inbox, fallback_path = tmp_path / "boot", tmp_path / "state/site.bundle"
    inbox.mkdir()
    options = ("--bundle", fallback_path, "--inbox", inbox)
    shutil.copy(bundle, inbox / "Taï.BUNDLE")
    pi.run_daemon(1, "", *options)
    assert fallback_path.read_bytes() == bundle.read_bytes()

    (inbox / "Taï.BUNDLE").write_bytes(bundle.read_bytes()[:-999])
    (inbox / "settings.toml").write_text("nmae = 1")
    pi.visits_s = [(2, 5)]
    pi.run_daemon(5, "", *options)
    assert list_individuals(pi.card) == ["Fredy"]
    settings_fault, bundle_fault = pi.get_status()["problems"]
    assert "nmae" in settings_fault
    assert "not adopted" in bundle_fault


def test_corrupt_bundle_enables_keep_unknown(pi, tmp_path):
    (tmp_path / "corrupt.bundle").write_bytes(b"corrupt")
    pi.visits_s = [(1, 4)]
    pi.run_daemon(5, "", "--bundle", tmp_path / "corrupt.bundle")
    assert list_individuals(pi.card) == [None]
    assert "keeping unknown faces" in pi.get_status()["problems"][0]
