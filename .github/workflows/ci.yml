name: CI

on:
  push:
    branches: [main]
  pull_request:

jobs:
  check:
    runs-on: ubuntu-latest
    timeout-minutes: 90
    env:
      CARGO_TARGET_DIR: ${{ github.workspace }}/target
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install 1.100 --profile minimal --component clippy,rustfmt && rustup default 1.100
      - uses: Swatinem/rust-cache@v2
      - run: .ci/run
