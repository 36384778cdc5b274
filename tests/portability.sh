#!/usr/bin/env bash
# Runs the kernel checks on other drivers and another compiler. It needs Debian, micromamba and npm.
# --all adds lavapipe within WebGPU's defaults, which Dawn's run is too, and SwiftShader, which the browser's tests use.
set -euo pipefail
cd "$(dirname "$0")/.."

tests/debian.sh mesa-vulkan-drivers libvulkan1 libegl1 libgl1-mesa-dri gettext chromium
[ "${1:-}" = --install-only ] && exit

cargo build --locked
shadelate=target/debug/shadelate
# The tests have run the sanitizer, which no driver changes.
brief() { "$@" --no-sanitize | grep -v 'e-[0-9]*$'; }

# OpenGL uses one core, so it runs beside the others.
brief env WGPU_BACKEND=gl $shadelate check &
opengl=$!
brief env WGPU_BACKEND=vulkan $shadelate check --device llvmpipe
if [ "${1:-}" = --all ]; then
  brief tests/current-lavapipe.sh $shadelate check --portable
  swiftshader=VK_ICD_FILENAMES=/usr/lib/chromium/vk_swiftshader_icd.json
  brief env $swiftshader $shadelate check --device swiftshader
  brief env $swiftshader $shadelate check --device swiftshader --runtime-checks
fi

cases=$(mktemp -d)
trap 'rm -r "$cases"' EXIT
$shadelate check --portable --export "$cases"
npm ci --silent --prefix tests/dawn
tests/current-lavapipe.sh node tests/dawn/run.mjs "$cases"
wait $opengl
