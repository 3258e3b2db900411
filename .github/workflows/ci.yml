name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  linux:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v7
      - uses: mamba-org/setup-micromamba@v2
      - run: rustup default 1.100
      - run: .ci/run

  test:
    strategy:
      fail-fast: false
      matrix:
        os: [macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: rustup default 1.100
      - run: cargo test --locked
      - run: python -m pip install --upgrade pip
      - run: python -m pip install . --group test
      - run: python -m pytest

  build:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/checkout@v7
      - run: rustup default 1.100
      - run: cargo install --locked --path . --root dist
      - uses: PyO3/maturin-action@v1
        with:
          rust-toolchain: "1.100"
          manylinux: "2_28"
          args: --release --out dist --target-dir target/wheel
      - uses: actions/upload-artifact@v7
        with:
          name: ccgpu-${{ runner.os }}-${{ runner.arch }}
          path: |
            dist/bin/*
            dist/*.whl
