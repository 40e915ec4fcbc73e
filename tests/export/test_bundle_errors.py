"""Error messages for unusable bundles."""

import json
import zipfile

import pytest

from support import run_cli


def flip_bit(content, offset):
    return content[:offset] + bytes([content[offset] ^ 1]) + content[offset + 1 :]


@pytest.mark.parametrize(
    ("corrupt_bytes", "expected_cause"),
    [
        (lambda content: content[: len(content) // 2], "truncated"),
        (lambda content: flip_bit(content, 5_000_000), "checksum"),
        (lambda content: flip_bit(content, -2000), "checksum"),
        (lambda content: b"", "empty"),
    ],
)
def test_run_rejects_corrupt_bundle(bundle, fredy_clip, tmp_path, corrupt_bytes, expected_cause):
    path = tmp_path / "bad.bundle"
    path.write_bytes(corrupt_bytes(bundle.read_bytes()))
    result = run_cli("run", fredy_clip, "--bundle", path, "--card", tmp_path / "card", exit_code=1)
    assert "bad.bundle" in result.stderr
    assert expected_cause in result.stderr


def test_identify_rejects_newer_bundle_version(photos, tmp_path):
    manifest = {"format": {"kind": "apetrap bundle", "version": 3}, "content": 0}
    with zipfile.ZipFile(tmp_path / "new.bundle", "w") as archive:
        archive.writestr("manifest.json", json.dumps(manifest))
    result = run_cli("identify", photos, "--bundle", tmp_path / "new.bundle", exit_code=1)
    assert "upgrade" in result.stderr
