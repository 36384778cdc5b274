#!/usr/bin/env bash
# Runs every test with a GPU adapter required. Where there is none, it installs a software one.
# Arguments go to `cargo test`.
set -euo pipefail
cd "$(dirname "$0")/.."

cargo test --locked --no-run
if ! devices=$(cargo run --quiet --locked -- devices) || ! grep -qE 'Vulkan|Metal|Dx12| GPU, ' <<<"$devices"; then
  if ! command -v apt-get >/dev/null; then
    echo "There is no GPU adapter. Install a Vulkan driver, such as Mesa's lavapipe, and run this again." >&2
    exit 1
  fi
  tests/debian.sh mesa-vulkan-drivers libvulkan1
fi
SHADELATE_REQUIRE_ADAPTER=1 cargo test --locked "$@"
