#!/usr/bin/env bash
# Builds the npm package into bindings/web/pkg. It needs Node.js, and Rust's wasm32-unknown-unknown target.
set -euo pipefail
cd "$(dirname "$0")"

./cargo-wasm.sh build --locked --profile web
rm -rf pkg js/core
cargo run --quiet --locked --package shadelate-glue -- ../../target/wasm/wasm32-unknown-unknown/web/shadelate_web.wasm js/core

[ node_modules -nt package-lock.json ] || npm ci --silent
npx tsc --project js
mkdir -p pkg/core
cp js/*.js js/package.json ../../LICENSE-* pkg
cp ../../docs/browser.md pkg/README.md
cp js/core/{core.js,core.d.ts,core_bg.wasm} pkg/core
