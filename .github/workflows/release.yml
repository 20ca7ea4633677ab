name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  test:
    uses: ./.github/workflows/test.yml

  wheel:
    runs-on: ubuntu-24.04
    # Its glibc is the oldest that the wheel supports.
    container: quay.io/pypa/manylinux_2_28_x86_64
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
      - run: |
          curl --proto '=https' -sSf https://sh.rustup.rs | sh -s -- -y --profile minimal --default-toolchain 1.95
          printf '%s\n' "$HOME/.cargo/bin" /opt/python/cp311-cp311/bin >>"$GITHUB_PATH"
      - run: pip install 'maturin==1.*'
      - run: maturin build --release --compatibility manylinux_2_28 --out dist
      - run: bash tests/install/try-wheel dist/*.whl
      - uses: actions/upload-artifact@v5
        with:
          name: wheel
          path: dist

  release:
    if: github.ref_type == 'tag'
    needs: [test, wheel]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v6
        with:
          name: wheel
      - run: gh release create "$GITHUB_REF_NAME" ./*.whl --repo "$GITHUB_REPOSITORY" --notes "See CHANGELOG.md."
        env:
          GH_TOKEN: ${{ github.token }}
