#!/usr/bin/env bash
# Tests the server with LibreTranslate's Python client, Chromium and nginx. It needs Debian.
set -euo pipefail
cd "$(dirname "$0")/../.."

tests/debian.sh chromium nginx-light
tools=target/python-tools
python3 -m venv "$tools"
"$tools/bin/pip" install --quiet 'pytest==9.*' 'playwright==1.*' 'libretranslatepy==2.*' 'requests==2.*'
cargo test --locked --no-run
"$tools/bin/pytest" -q -p no:cacheprovider tests/serving "$@"
