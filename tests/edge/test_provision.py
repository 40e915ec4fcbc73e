"""`provision` on a synthetic image root, and the files that it installs."""

import re
import shutil
import subprocess

import msgspec
import pytest
from provisioning_support import create_root, write_wheel

from apetrap.settings import Settings, read_settings
from support import ROOT, run_cli

SETTINGS_FILE = "boot/firmware/apetrap/settings.toml"
ANSWERS = ("--keep-unknown", "--radios-off")
DATA_VOLUME = ("--data-device", "LABEL=apes", "--read-only-root")


@pytest.fixture
def root(tmp_path):
    write_wheel(tmp_path, {"apetrap/__init__.py": ""})
    return create_root(tmp_path / "root", "console=tty1 rootwait\n")


def run_provision(root, *options, **keywords):
    command = ("provision", "--root", root, "--wheels", root.parent, "--board", "zero2w")
    return run_cli(*command, "--name", 'Taï "north"', "--clock", "ds3231", *options, **keywords)


def test_dry_run_prompts_and_changes_nothing(root):
    paths = sorted(root.rglob("*"))
    stderr = run_provision(root, "--dry-run", stdin="y\ny\n").stderr
    assert "leave only a count" in stderr
    assert "logged in over Wi-Fi" in stderr
    assert sorted(root.rglob("*")) == paths


def test_provision_installs_idempotently(root, bundle):
    options, path = (*ANSWERS, *DATA_VOLUME, "--bundle", bundle), root / SETTINGS_FILE
    run_provision(root, *options)
    path.write_text(path.read_text().replace("# focus_m = 3.0", "focus_m = 2.0"))
    assert "write" not in run_provision(root, *options).stdout
    settings = read_settings(path)
    assert (settings.name, settings.camera.focus_m) == ('Taï "north"', 2)
    assert (settings.card.keep_unknown, settings.card.volume) == (True, "/var/lib/apetrap")
    assert "# volume =" not in path.read_text()
    firmware = (root / "boot/firmware/config.txt").read_text()
    assert firmware.startswith("[pi4]\narm_boost=1\n# apetrap: begin\n[all]\n")
    assert (firmware.count("disable-wifi"), firmware.count("i2c-rtc,ds3231")) == (1, 1)
    assert max(map(len, firmware.splitlines())) < 98
    cmdline = (root / "boot/firmware/cmdline.txt").read_text()
    assert cmdline == "console=tty1 rootwait cgroup_enable=memory overlayroot=tmpfs:recurse=0\n"
    assert (root / "opt/apetrap/apetrap/__init__.py").exists()
    assert (root / "etc/systemd/system/multi-user.target.wants/apetrap.service").exists()
    assert (root / "etc/localtime").readlink().name == "UTC"

    run_provision(root, "--drop-unknown", "--radios-on")
    assert "disable-wifi" not in (root / "boot/firmware/config.txt").read_text()


@pytest.mark.parametrize(
    "text", ["[camera]\nfocus_m = 2.0  # mine", "camera.focus_m = 2.0  # mine"]
)
def test_provision_adds_missing_keys_to_existing_settings(root, text):
    (path := root / SETTINGS_FILE).parent.mkdir()
    path.write_text(text)
    run_provision(root, *ANSWERS)
    settings = read_settings(path)
    assert (settings.name, settings.card.keep_unknown) == ('Taï "north"', True)
    assert text in path.read_text()


@pytest.mark.parametrize("text", ["name = ", "card = 3"])
def test_provision_rejects_invalid_existing_settings(root, text):
    (path := root / SETTINGS_FILE).parent.mkdir()
    path.write_text(text)
    assert "invalid settings" in run_provision(root, *ANSWERS, exit_code=1).stderr


def test_read_only_root_requires_data_device(root):
    assert "needs --data-device" in run_provision(root, "--read-only-root", exit_code=1).stderr


@pytest.mark.parametrize(
    ("wheel_name", "expected"),
    [
        ("numpy-2-cp313-cp313-manylinux_2_28_aarch64.whl", "do.py wheels bookworm"),
        ("numpy-2-cp311-cp311-win_amd64.whl", "is not for this system"),
        ("apetrap-2-py3-none-any.whl", "several wheels of apetrap"),
        ("click-8-py3-none-any.whl", "not a zip file"),
    ],
)
def test_unusable_wheel_keeps_previous_release(root, wheel_name, expected):
    run_provision(root, *ANSWERS)
    (root.parent / wheel_name).touch()
    assert expected in run_provision(root, *ANSWERS, exit_code=1).stderr
    assert (root / "opt/apetrap/apetrap/__init__.py").exists()


def test_settings_template_lists_every_key_with_its_default(tmp_path):
    text = (ROOT / "firmware_config/settings.toml").read_text()
    defaults = re.sub(r"(?m)^# For example.*\n.*\n", "", text)
    for name, content in (("all", text), ("defaults", defaults)):
        (tmp_path / name).write_text(re.sub(r"(?m)^# (\w+ = )", r"\1", content))
    assert read_settings(tmp_path / "defaults") == Settings()
    assert read_settings(tmp_path / "all").power.pir_pin == 22
    for key, value in msgspec.to_builtins(Settings()).items():
        assert all(f"{name} = " in text for name in (value if isinstance(value, dict) else [key]))


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="systemd is not installed")
def test_units_pass_systemd_verification_and_security_threshold(tmp_path):
    for unit in (ROOT / "systemd").iterdir():
        text = unit.read_text().replace("/usr/local/bin/apetrap", "/bin/true")
        (tmp_path / unit.name).write_text(text)
    units = sorted(tmp_path.iterdir())
    subprocess.run(["systemd-analyze", "verify", "--recursive-errors=no", *units], check=True)
    command = ["systemd-analyze", "security", "--offline=true", "--threshold=25"]
    subprocess.run([*command, tmp_path / "apetrap.service"], check=True, capture_output=True)


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="systemd is not installed")
def test_service_does_not_require_data_partition(tmp_path):
    text = (ROOT / "systemd/apetrap.service").read_text()
    (path := tmp_path / "apetrap.service").write_text(text)
    command = ["systemd-analyze", "verify", path]
    dump = subprocess.run(command, env={"SYSTEMD_LOG_LEVEL": "debug"}, capture_output=True).stdout
    required_mounts = re.findall(rb"RequiresMountsFor: (\S+)", dump)
    assert b"/run/apetrap" in required_mounts
    assert b"/var/lib/apetrap" not in required_mounts
