#!/usr/bin/env bash
# Builds the package and the site, and tests them in headless Chromium. It needs Debian.
# Arguments name files of tests; by default, all run.
set -euo pipefail
cd "$(dirname "$0")"

../../tests/debian.sh chromium
cargo test --locked --no-run --package shadelate
./site.sh --build
npx tsc --project site
[ $# -gt 0 ] || set -- tests/*.test.js
# A software adapter compiles its shaders on one core, so two browsers run at once.
node --test --test-concurrency=2 --test-reporter=spec "$@"
