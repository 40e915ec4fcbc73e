#!/bin/sh
# Installs the wheels in this directory. The systemd.run parameter in cmdline.txt starts it once;
# after a power cut, it starts again.
root=$(realpath "$(dirname "$0")/../../../..")
boot=${root%/}/boot/firmware
staging_directory=${root%/}/opt/apetrap.new

install_release() {
    rm -rf "$staging_directory"
    for wheel in "$boot"/apetrap/installer/*.whl; do
        python3 -m zipfile -e "$wheel" "$staging_directory" 2>/dev/null || {
            echo "Error: $wheel: cannot be unpacked; it is corrupt, or the system partition is full"
            return 1
        }
    done
    PYTHONPATH=$staging_directory timeout 3600 python3 -P -m apetrap board install --root "$root"
}

if details=$(install_release 2>&1); then
    summary='INSTALLED: check that no line below starts with FAIL.'
else
    summary='FAILED: correct the error below, then run `apetrap provision` again.'
    rm -rf "$staging_directory"
fi
printf '%s\n\n%s\n' "$summary" "$details" >"$boot/apetrap/install-result.txt"
sync

# Also after a failure, so that a deployed trap returns to its previous release.
sed -E 's/ systemd\.(run|unit=)[^ ]*//g; s/apetrap\.suspended_overlay/overlayroot=tmpfs:recurse=0/' \
    "$boot/cmdline.txt" >"$boot/cmdline.new" && sync && mv "$boot/cmdline.new" "$boot/cmdline.txt"
sync
