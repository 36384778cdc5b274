#!/usr/bin/env bash
# Runs a command on conda-forge's lavapipe, which is newer and much faster than Debian 12's.
# It installs that with micromamba, under target/.
set -euo pipefail
mesa=$(cd "$(dirname "$0")/.." && pwd)/target/mesa
[ -d "$mesa" ] || micromamba create -y -q -p "$mesa" -c conda-forge mesa-lavapipe >&2
VK_ICD_FILENAMES=$(echo "$mesa"/share/vulkan/icd.d/lvp_icd.*.json) exec "$@"
