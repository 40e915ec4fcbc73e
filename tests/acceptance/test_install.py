"""apetrap as users install it, run outside the checkout. Select with `-m install`."""

import os
import subprocess
import sys

import pytest

from support import ROOT

pytestmark = pytest.mark.install

EDGE_TEST_PACKAGES = ("pytest", "pip", "hypothesis", "av", "gpiozero", "psutil", "videodev2")


def run_process(*command, directory, exit_code=0, environment=None):
    result = subprocess.run(
        command, cwd=directory, env=environment, capture_output=True, text=True, check=False
    )
    assert result.returncode == exit_code, result.stdout + result.stderr
    return result


def run_uv(*arguments, directory):
    """uv sets UV for the processes that it starts. --no-config hides the project's settings."""
    return run_process(os.environ.get("UV", "uv"), "--no-config", *arguments, directory=directory)


def create_environment(directory, python, *requirements):
    run_uv("venv", "--python", python, directory=directory)
    run_uv("pip", "install", "--python", ".venv", *requirements, directory=directory)
    return directory / ".venv/bin"


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    directory = tmp_path_factory.mktemp("wheel")
    run_uv("build", "--wheel", "--out-dir", directory, ROOT, directory=directory)
    (path,) = directory.glob("*.whl")
    return path


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_unlocked_install_runs_demo(origin, wheel, tmp_path):
    url = wheel.as_uri() if origin == "wheel" else f"git+file://localhost{ROOT}"
    scripts = create_environment(tmp_path, sys.executable, f"apetrap[camp] @ {url}")
    stdout = run_process(scripts / "apetrap", "demo", "--out", "demo", directory=tmp_path).stdout
    assert all(name in stdout for name in ("Fredy", "Sumatra", "Victor"))
    assert not list(tmp_path.glob(".venv/lib/*/site-packages/torch"))


def test_base_wheel_passes_edge_tests_with_bookworm_lock(wheel, bundle, photos, tmp_path):
    lock = ("--requirement", ROOT / "locks/bookworm.txt")
    scripts = create_environment(tmp_path, "3.11", wheel, *lock)
    packages = run_uv("pip", "freeze", "--python", ".venv", directory=tmp_path).stdout
    assert "numpy==1.24.2" in packages
    assert not any(name in packages for name in ("scikit-learn", "scipy", "torch", "pandas"))
    enrol_command = (scripts / "apetrap", "enrol", photos, "--out", "b")
    assert "'camp' extra" in run_process(*enrol_command, directory=tmp_path, exit_code=1).stderr

    install = ("pip", "install", "--python", ".venv")
    run_uv(*install, *lock, *EDGE_TEST_PACKAGES, directory=tmp_path)
    run_uv(*install, "--no-deps", "picamera2", directory=tmp_path)
    result = run_process(
        *(scripts / "pytest", "-q", "-p", "no:cacheprovider", ROOT / "tests/edge"),
        directory=tmp_path,
        environment=os.environ | {"APETRAP_TEST_BUNDLE": str(bundle)},
    )
    assert "skipped" not in result.stdout
