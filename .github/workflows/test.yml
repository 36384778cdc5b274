name: Test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 120
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install 1.95 --profile minimal --component clippy --target wasm32-unknown-unknown
      - run: rustup default 1.95
      - run: cargo clippy --locked --no-default-features -- -D warnings
      - run: cargo check --locked --target wasm32-unknown-unknown --package shadelate-web
      - if: runner.os == 'Linux'
        run: tests/run.sh
      # Where a runner has no adapter, the shader tests are listed as ignored.
      - if: runner.os != 'Linux'
        run: cargo test --locked
