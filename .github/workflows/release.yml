# Every change is tested on each system. A tag such as v1.2.3 is also built, tried and published; a run by hand stops
# before publishing. See docs/install.md.
name: Test and release

on:
  pull_request:
  push:
    branches: [main]
    tags: ["v[0-9]+.[0-9]+.[0-9]+"]
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

defaults:
  run:
    shell: bash

env:
  RUSTUP_TOOLCHAIN: "1.95"

jobs:
  test:
    name: Test on ${{ matrix.runner }}
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm, macos-15, windows-2025]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    steps:
      - &checkout
        uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - &python
        uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
        with:
          python-version: "3.13"
      - &namespaces
        name: Let the sandbox have namespaces
        if: runner.os == 'Linux'
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - run: cargo test --locked --no-fail-fast

  binary:
    name: Build the binary for ${{ matrix.platform }}
    if: github.ref_type == 'tag' || github.event_name == 'workflow_dispatch'
    strategy: &platforms
      fail-fast: false
      matrix:
        include:
          - { platform: linux-x64, runner: ubuntu-24.04, target: x86_64-unknown-linux-musl }
          - { platform: linux-arm64, runner: ubuntu-24.04-arm, target: aarch64-unknown-linux-musl }
          - { platform: darwin-x64, runner: macos-15-intel, target: x86_64-apple-darwin }
          - { platform: darwin-arm64, runner: macos-15, target: aarch64-apple-darwin }
          - { platform: win32-x64, runner: windows-2025, target: x86_64-pc-windows-msvc }
          - { platform: win32-arm64, runner: windows-11-arm, target: aarch64-pc-windows-msvc }
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 90
    env:
      CARGO_BUILD_TARGET: ${{ matrix.target }}
    steps:
      - *checkout
      - *python
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --target "$CARGO_BUILD_TARGET"
      - if: runner.os == 'Linux'
        run: |
          pip install --requirement release/requirements.txt
          cargo zigbuild --release --locked --package loopwright-cli --target "$CARGO_BUILD_TARGET"
      - if: runner.os != 'Linux'
        run: cargo build --release --locked --package loopwright-cli
        env:
          # So that Windows needs no Visual C++ runtime.
          RUSTFLAGS: ${{ runner.os == 'Windows' && '-C target-feature=+crt-static' || '' }}
      - uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: binary-${{ matrix.platform }}
          path: target/${{ matrix.target }}/release/loopwright${{ runner.os == 'Windows' && '.exe' || '' }}
          if-no-files-found: error

  wheel:
    name: Build and try the wheel for ${{ matrix.platform }}
    needs: binary
    strategy: *platforms
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 90
    steps:
      - *checkout
      - *python
      - *namespaces
      - name: Pack the source
        if: matrix.platform == 'linux-x64'
        run: pipx run build --sdist --outdir wheels
      - name: Put the command where the wheel takes it from
        uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          name: binary-${{ matrix.platform }}
          path: target/wheel-data/scripts
      - run: chmod +x target/wheel-data/scripts/*
      - uses: PyO3/maturin-action@e83996d129638aa358a18fbd1dfb82f0b0fb5d3b # v1.51.0
        with:
          rust-toolchain: ${{ env.RUSTUP_TOOLCHAIN }}
          manylinux: "2_28"
          args: --release --locked --compatibility pypi --out wheels
      - run: |
          pip install wheels/*.whl --requirement python/tests/requirements.txt
          pytest python/tests
      - name: Build the wheel for Alpine
        if: runner.os == 'Linux'
        uses: PyO3/maturin-action@e83996d129638aa358a18fbd1dfb82f0b0fb5d3b # v1.51.0
        with:
          rust-toolchain: ${{ env.RUSTUP_TOOLCHAIN }}
          target: ${{ matrix.target }}
          manylinux: musllinux_1_2
          args: --release --locked --compatibility pypi --out wheels
      - uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: wheel-${{ matrix.platform }}
          path: wheels
          if-no-files-found: error

  pack:
    name: Pack the archives and the npm packages
    needs: binary
    runs-on: ubuntu-24.04
    steps:
      - *checkout
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          pattern: binary-*
      - run: |
          for folder in binary-*; do pairs+=("${folder#binary-}=$(echo "$folder"/*)"); done
          REPOSITORY=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY release/pack package "${pairs[@]}"
      - name: Check that the tag is the version
        if: github.ref_type == 'tag'
        run: ls "package/npm/loopwright-${GITHUB_REF_NAME#v}.tgz"
      - uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: package
          path: package

  try:
    name: Install and try on ${{ matrix.platform }}
    needs: pack
    strategy: *platforms
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 20
    steps:
      - *checkout
      - *python
      - *namespaces
      - &package
        uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          name: package
          path: package
      - run: |
          pip install pytest
          RELEASE=package pytest release/tests/test_install_script.py release/tests/test_npm.py

  # One job for each place, so that one that fails can be run again alone.
  github:
    name: Publish on GitHub
    if: github.ref_type == 'tag'
    needs: [test, wheel, try]
    runs-on: ubuntu-24.04
    environment: release
    permissions:
      contents: write # to make the release
    steps:
      - *package
      - run: gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes package/{loopwright-*,SHA256SUMS,install.sh}
        env:
          GH_REPO: ${{ github.repository }}
          GH_TOKEN: ${{ github.token }}

  pypi:
    name: Publish on PyPI
    needs: github
    runs-on: ubuntu-24.04
    environment: release
    permissions:
      id-token: write # for trusted publishing
    steps:
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          pattern: wheel-*
          merge-multiple: true
          path: dist
      - uses: pypa/gh-action-pypi-publish@dc37677b2e1c63e2034f94d8a5b11f265b73ba33 # v1.14.2
        with:
          skip-existing: true

  npm:
    name: Publish on npm
    needs: github
    runs-on: ubuntu-24.04
    environment: release
    permissions:
      id-token: write # for trusted publishing
    steps:
      - *package
      # The launcher comes last, when its binaries are there. Trusted publishing came with npm 11.5.
      - run: |
          for package in ./package/npm/loopwright-[a-z]*.tgz ./package/npm/loopwright-[0-9]*.tgz; do
            id=$(tar -xOf "$package" package/package.json | jq --raw-output '.name + "@" + .version')
            [ -n "$(npm view "$id" version)" ] || npx --yes npm@11 publish --access public "$package"
          done
