#!/usr/bin/env bash
# Runs the kernel checks on other drivers and another compiler. It needs Debian, micromamba and npm.
set -euo pipefail
cd "$(dirname "$0")/.."

cargo build --locked
check() { target/debug/shadelate check "$@" | sed -n '1p; /FAILED/p'; }

echo "OpenGL"
if ! WGPU_BACKEND=gl target/debug/shadelate devices | grep -q '(Gl)'; then
  $([ "$(id -u)" = 0 ] || echo sudo) env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq libegl1 libgl1-mesa-dri
fi
WGPU_BACKEND=gl check

echo "A current lavapipe, with its own features and then with WebGPU's defaults"
[ -d target/mesa ] || micromamba create -y -q -p "$PWD/target/mesa" -c conda-forge mesa-lavapipe
VK_ICD_FILENAMES=$(echo "$PWD"/target/mesa/share/vulkan/icd.d/lvp_icd.*.json)
export VK_ICD_FILENAMES
check
check --portable

echo "Dawn"
cases=$(mktemp -d)
trap 'rm -r "$cases"' EXIT
check --portable --export "$cases"
npm ci --silent --prefix tests/dawn
node tests/dawn/run.mjs "$cases"
