"""`provision --boot`, and its installer on a synthetic root whose disk is an image file."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from provisioning_support import create_root, write_wheel

from apetrap.errors import InputError
from apetrap.settings import read_settings
from apetrap.trap.board import run_command
from apetrap.trap.inbox import find_update_file
from apetrap.trap.provisioning.data_partition import prepare_data_partition
from support import ROOT, run_cli

BASE_PARAMETERS = "console=tty1 root=PARTUUID=0a1b2c3d-02 rootwait"
BOOKWORM_IMAGER_PARAMETERS = (
    "init=/usr/lib/raspberrypi-sys-mods/firstboot systemd.run=/boot/firstrun.sh"
    " systemd.run_success_action=reboot systemd.unit=kernel-command-line.target"
)
OPTIONS = ("--board=pi4", "--clock=ds3231", "--name=Taï", "--drop-unknown", "--radios-off")
OVERLAY = "overlayroot=tmpfs:recurse=0"
needs_sfdisk = pytest.mark.skipif(not shutil.which("sfdisk"), reason="fdisk is not installed")


@pytest.fixture
def root(tmp_path):
    return create_root(tmp_path / "root", f"{BASE_PARAMETERS} resize\n")


@pytest.fixture
def boot(root):
    return root / "boot/firmware"


@pytest.fixture
def disk(root):
    """A 1 GB card. Its third partition is a separate file, because there is no kernel to map it."""
    (root / "dev/disk/by-partuuid").mkdir(parents=True)
    (root / "dev/disk/by-partuuid/0a1b2c3d-02").symlink_to("../../mmcblk0p2")
    for name, size_bytes in (("mmcblk0", 2**30), ("mmcblk0p2", 0), ("mmcblk0p3", 2**23)):
        with (root / "dev" / name).open("wb") as file:
            file.truncate(size_bytes)
    run_command("sfdisk", str(root / "dev/mmcblk0"), stdin="8192,8192,c\n16384,100000,83\n")
    return root / "dev/mmcblk0"


def run_provision(boot, *options, version=1, exit_code=0):
    """The wheel has no __init__.py, so the installer imports the apetrap under test."""
    script = (ROOT / "firmware_config/install.sh").read_text()
    files = {
        "apetrap/trap/firmware_config/install.sh": script.replace("\n", "\r\n"),
        "picamera2.py": "def Picamera2(**_): raise RuntimeError('no camera')",
        "version.txt": str(version),
    }
    wheel = write_wheel(boot.parents[2] / f"wheels-{version}", files, version)
    command = ("provision", "--boot", boot, "--wheels", wheel.parent)
    return run_cli(*command, *options, exit_code=exit_code)


def boot_trap(root):
    """Run cmdline.txt's command as systemd would, and return the result file's text."""
    parameters = (root / "boot/firmware/cmdline.txt").read_text().split()
    (script,) = [name.partition("=/")[2] for name in parameters if name.startswith("systemd.run=")]
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    subprocess.run([root / script], env=os.environ | {"PATH": path}, check=True)
    return (root / "boot/firmware/apetrap/install-result.txt").read_text()


def list_partitions(disk):
    table = json.loads(run_command("sfdisk", "--json", str(disk)))["partitiontable"]
    return [(entry["start"], entry["start"] + entry["size"]) for entry in table["partitions"]]


@pytest.mark.parametrize("parameters", ["resize", BOOKWORM_IMAGER_PARAMETERS])
def test_provision_replaces_first_boot_parameters(boot, parameters):
    (boot / "cmdline.txt").write_text(f"{BASE_PARAMETERS} {parameters}\n")
    run_provision(boot, *OPTIONS)
    cmdline = (boot / "cmdline.txt").read_text()
    assert cmdline.startswith(f"{BASE_PARAMETERS} systemd.run=/boot/firmware/apetrap/installer/")
    assert "first" not in cmdline
    assert (boot / "apetrap/install-result.txt").read_text().startswith("PENDING")
    assert run_provision(boot).stdout == ""


def test_bundle_replaces_others_in_any_letter_case(boot, bundle):
    (boot / "apetrap").mkdir()
    for name in ("Site.bundle", "OLD.BUNDLE"):
        (boot / "apetrap" / name).touch()
    run_provision(boot, *OPTIONS, "--bundle", bundle)
    assert find_update_file(boot / "apetrap", ".bundle").read_bytes() == bundle.read_bytes()


@needs_sfdisk
def test_first_boot_installs_and_update_keeps_options(root, boot, disk, bundle):
    (boot / "firstrun.sh").write_text(f"touch {root}/login; echo >{boot}/cmdline.txt")
    run_provision(boot, *OPTIONS, "--read-only-root", "--bundle", bundle)
    (boot / "apetrap/installer/._apetrap-1.whl").write_text("macOS metadata")
    result = boot_trap(root)
    assert result.startswith("INSTALLED"), result
    assert all(line in result for line in ("FAIL  camera", "ok    networks", "ok    bundle"))
    cmdline = f"{BASE_PARAMETERS} cgroup_enable=memory {OVERLAY}\n"
    assert (boot / "cmdline.txt").read_text() == cmdline
    assert ((root / "login").exists(), (boot / "firstrun.sh").exists()) == (True, False)
    assert list_partitions(disk)[2] == (122_880, 2**21)
    assert "LABEL=apetrap-data /var/lib/apetrap ext4" in (root / "etc/fstab").read_text()
    assert (root / "etc/systemd/system/default.target").readlink().name == "multi-user.target"

    path, partition = boot / "apetrap/settings.toml", (root / "dev/mmcblk0p3").read_bytes()
    path.write_text(path.read_text().replace("Taï", "ridge"))
    run_provision(boot, version=2)
    assert "overlayroot" not in (boot / "cmdline.txt").read_text()
    assert "Trap: ridge" in boot_trap(root)
    assert (root / "opt/apetrap/version.txt").read_text() == "2"
    assert (boot / "cmdline.txt").read_text() == cmdline
    assert (root / "dev/mmcblk0p3").read_bytes() == partition
    assert read_settings(path).card.volume == "/var/lib/apetrap"


@pytest.mark.parametrize(
    ("path", "text", "expected"),
    [
        ("etc/os-release", "VERSION_CODENAME=trixie", "do.py wheels trixie"),
        ("usr/lib/python3.11/lib-dynload/a.cpython-311-arm-linux-gnueabihf.so", "", "32-bit"),
        ("boot/firmware/apetrap/installer/click-8-py3-none-any.whl", "", "cannot be unpacked"),
    ],
)
def test_failed_update_restores_previous_release(root, boot, path, text, expected):
    (boot / "cmdline.txt").write_text(f"{BASE_PARAMETERS} {OVERLAY}\n")
    run_provision(boot, *OPTIONS)
    for name, content in (("opt/apetrap/version.txt", "0"), (path, text)):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(content)
    result = boot_trap(root)
    assert result.startswith("FAILED")
    assert expected in result
    assert (boot / "cmdline.txt").read_text() == f"{BASE_PARAMETERS} {OVERLAY}\n"
    assert [path.read_text() for path in root.glob("opt/*/version.txt")] == ["0"]


def test_full_or_wrong_partition_is_left_unchanged(root, boot, monkeypatch):
    paths = sorted(root.rglob("*"))
    assert "has no config.txt" in run_provision(root / "usr/lib", *OPTIONS, exit_code=1).stderr
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=2_000_000))
    assert "MB are needed" in run_provision(boot, *OPTIONS, exit_code=1).stderr
    assert sorted(root.rglob("*")) == paths


@needs_sfdisk
def test_partition_is_formatted_after_power_cut(root, disk):
    run_command("sfdisk", "--append", str(disk), stdin="122880,,83\n")
    assert prepare_data_partition(root, "LABEL=apetrap-data") == "LABEL=apetrap-data"
    assert run_command("e2label", f"{disk}p3") == "apetrap-data\n"


@needs_sfdisk
def test_file_system_from_before_imaging_is_wiped(root, disk):
    offset = str(122_880 * 512)
    run_command("mkfs.ext4", "-qF", "-E", f"offset={offset}", str(disk), "8M")
    run_command("blkid", "--probe", "--offset", offset, str(disk))
    prepare_data_partition(root, None)
    with pytest.raises(InputError):
        run_command("blkid", "--probe", "--offset", offset, str(disk))


@needs_sfdisk
@pytest.mark.parametrize("case", ["tracks on root", "root fills card", "other partition", "fstab"])
def test_existing_data_is_neither_formatted_nor_hidden(root, disk, case):
    if case == "tracks on root":
        (root / "var/lib/apetrap/card").mkdir(parents=True)
    elif case == "root fills card":
        run_command("sfdisk", "-N2", str(disk), stdin=",+\n")
    elif case == "other partition":
        run_command("sfdisk", "--append", str(disk), stdin="122880,,83\n")
        run_command("mkfs.ext4", "-qL", "photos", f"{disk}p3")
    else:
        (root / "etc/fstab").write_text("LABEL=apes /var/lib/apetrap ext4 defaults 0 2\n")
    before = list_partitions(disk), Path(f"{disk}p3").read_bytes()
    assert prepare_data_partition(root, None) == ("LABEL=apes" if case == "fstab" else None)
    assert (list_partitions(disk), Path(f"{disk}p3").read_bytes()) == before
