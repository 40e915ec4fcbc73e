import os
from pathlib import Path

import pytest
from hypothesis import settings

from apetrap_export.demo import render
from support import DATA, run_cli

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """In CI, a skipped test fails."""
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome, report.longrepr = "failed", f"skipped in CI: {report.longrepr}"
    return report


@pytest.fixture(scope="session")
def data():
    if not (DATA / "ctai").is_dir():
        pytest.skip(f"the real data is not in {DATA}; set APETRAP_DATA")
    return DATA


@pytest.fixture(scope="session")
def photos(tmp_path_factory):
    """Two rendered photos each of Fredy, Sumatra and Victor."""
    directory = tmp_path_factory.mktemp("photos")
    render.write_photos(directory)
    return directory


@pytest.fixture(scope="session")
def bundle(photos, tmp_path_factory):
    """A base install cannot enrol, so it takes this bundle from APETRAP_TEST_BUNDLE."""
    if prebuilt_path := os.environ.get("APETRAP_TEST_BUNDLE"):
        return Path(prebuilt_path)
    path = tmp_path_factory.mktemp("bundle") / "site.bundle"
    run_cli("enrol", photos, "--out", path)
    return path


@pytest.fixture(scope="session")
def fredy_clip(tmp_path_factory):
    path = tmp_path_factory.mktemp("clip") / "fredy.mp4"
    walk = render.Walk("Fredy", 0, 1.5, (200, 150), (330, 160), 120)
    render.write_clip(path, render.render_frames([walk]))
    return path
