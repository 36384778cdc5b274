#!/usr/bin/env bash
# Builds the package and the site, and serves the site on this machine. With --build it only writes bindings/web/site/dist.
set -euo pipefail
cd "$(dirname "$0")"

./build.sh
npx vite build site
[ "${1:-}" = --build ] || exec npx vite preview site "$@"
