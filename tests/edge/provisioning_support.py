"""A synthetic Raspberry Pi OS root, and wheels for it."""

import zipfile


def create_root(root, kernel_parameters):
    files = {
        "boot/firmware/config.txt": "[pi4]\narm_boost=1",
        "boot/firmware/cmdline.txt": kernel_parameters,
        "etc/os-release": "VERSION_CODENAME=bookworm\n",
        "etc/overlayroot.conf": "",
        "usr/lib/python3/dist-packages/picamera2/__init__.py": "",
    }
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return root


def write_wheel(directory, files, version=1):
    directory.mkdir(exist_ok=True)
    path = directory / f"apetrap-{version}-cp311-cp311-manylinux_2_28_aarch64.whl"
    with zipfile.ZipFile(path, "w") as wheel:
        for name, text in files.items():
            wheel.writestr(name, text)
    return path
