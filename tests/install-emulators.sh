#!/usr/bin/env bash
# The drivers are tested against a virtual screen and an emulated Arduino, the report in a browser,
# and videos with ffmpeg. This installs those where it can, and otherwise names them; their tests
# then skip.
set -euo pipefail

packages=(xvfb xdotool x11-xserver-utils libgl1 libglx-mesa0 libgl1-mesa-dri libglu1-mesa
  gcc g++ gcc-avr avr-libc arduino-core-avr libsimavr-dev libelf-dev chromium ffmpeg)

missing=()
for package in "${packages[@]}"; do
  status=$(dpkg-query -W -f '${Status}' "$package" 2>/dev/null) || true
  [[ $status == "install ok installed" ]] || missing+=("$package")
done
((${#missing[@]})) || exit 0

as_root=(env DEBIAN_FRONTEND=noninteractive)
((EUID == 0)) || as_root=(sudo -n "${as_root[@]}")
if ! { "${as_root[@]}" apt-get update -qq &&
  "${as_root[@]}" apt-get install -qq -y --no-install-recommends "${missing[@]}"; }; then
  echo "Some tests will skip. They need these Debian packages: ${missing[*]}" >&2
fi
