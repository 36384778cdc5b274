#!/usr/bin/env bash
# Builds the package and the site, and tests them in headless Chromium. It needs Debian.
# Arguments name files of tests; by default, all run.
set -euo pipefail
cd "$(dirname "$0")"

../../tests/debian.sh chromium
cargo test --locked --no-run --package shadelate
./site.sh --build
npx tsc --project site
run() { node --test --test-concurrency=1 --test-reporter=spec "$@"; }
if [ $# -gt 0 ]; then
  run "$@"
  exit
fi
# A software adapter compiles its shaders on one core, so two browsers run at once, with about equal work.
run tests/{kernels,package,site}.test.js &
run tests/{downloads,published,tasks}.test.js || { wait; exit 1; }
wait $!
