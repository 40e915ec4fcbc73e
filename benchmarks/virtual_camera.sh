#!/usr/bin/env bash
# Run the daemon on the real picamera2 and libcamera, with Debian 13's virtual camera.
# Needs root on x86-64 Debian. Packages are unpacked into a temporary chroot, not installed.
set -euo pipefail
repository=$(realpath "$(dirname "$0")/..")
work_directory=$(mktemp -d)
trap 'rm -rf --one-file-system "$work_directory"' EXIT
cd "$work_directory"
mkdir -p lists/partial cache/archives/partial root/{proc,sys,dev,tmp,usr/lib,usr/lib64,usr/bin}
for directory in lib lib64 bin; do ln -s "usr/$directory" "root/$directory"; done
touch status
echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] http://deb.debian.org/debian trixie main" >sources.list

run_apt() {
    apt-get -qq -y -o APT::Sandbox::User=root -o Dir::Etc::sourcelist="$work_directory/sources.list" -o Dir::Etc::sourceparts=- \
        -o Dir::State::lists="$work_directory/lists" -o Dir::Cache="$work_directory/cache" -o Dir::State::status="$work_directory/status" "$@"
}
run_apt update
run_apt install --download-only --no-install-recommends python3 python3-libcamera libcamera-ipa python3-prctl libarchive13t64
for package in cache/archives/*.deb; do dpkg --fsys-tarfile "$package" | tar -x --keep-directory-symlink -C root; done
python3 -m pip install --quiet --target root/site --python-version 3.13 --only-binary=:all: --no-deps --no-compile \
    --requirement "$repository/locks/trixie.txt" picamera2==0.3.38 videodev2 pillow
cp -r "$repository/edge/apetrap" "$repository/benchmarks/virtual_camera.py" root/site

mkdir -p root/usr/share/libcamera/pipeline/virtual
cat >root/usr/share/libcamera/pipeline/virtual/virtual.yaml <<'CAMERA'
"Virtual0":
  model: "virtual"
  test_pattern: bars
  supported_formats:
    - {width: 640, height: 360, frame_rates: [5, 10]}
    - {width: 320, height: 180, frame_rates: [5, 10]}
CAMERA
# The mounts are released when the namespace exits.
unshare --mount sh -c '
    for directory in proc sys dev; do mount --rbind /$directory root/$directory; done
    RUNTIME_DIRECTORY=/tmp PYTHONPATH=/site chroot root /usr/bin/python3.13 /site/virtual_camera.py'
