#!/usr/bin/env bash
# Runs a cargo command on this folder's crate, for the browser. Where Rust lacks that target and
# rustup cannot add it, this installs conda-forge's Rust with micromamba, under target/.
# usage: cargo-wasm.sh COMMAND [ARGUMENT...]
set -euo pipefail
cd "$(dirname "$0")/../.."

target=wasm32-unknown-unknown rust=$PWD/target/wasm-rust
if [ ! -d "$(rustc --print target-libdir --target $target)" ]; then
  if [ -d "$rust" ] || ! timeout 60 rustup target add $target 2>/dev/null; then
    command -v micromamba >/dev/null || { echo "Add Rust's target: rustup target add $target" >&2 && exit 1; }
    [ -d "$rust" ] || micromamba create -y -q -p "$rust" -c conda-forge rust=1.96.0 rust-std-$target=1.96.0 >&2
    PATH=$rust/bin:$PATH
  fi
fi
# Messages of panics name source files, and must not give away the builder's folders.
export RUSTFLAGS="-C target-feature=+simd128 --remap-path-prefix=${CARGO_HOME:-$HOME/.cargo}=cargo"
cargo "$1" --package shadelate-web --target $target --target-dir target/wasm "${@:2}"
