name: Publish

on:
  push:
    branches: [main]
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: pages

jobs:
  test:
    uses: ./.github/workflows/test.yml

  build:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    permissions:
      contents: read
      pages: read
    steps:
      - uses: actions/checkout@v5
      - run: rustup default 1.95 && rustup target add wasm32-unknown-unknown
      - uses: actions/cache@v5
        with:
          path: |
            ~/.cargo/registry
            target
          key: ${{ github.job }}-${{ runner.os }}-${{ hashFiles('Cargo.lock', '.ci/run') }}
      # The book serves it, for the notebook.
      - run: pip install 'maturin[zig]==1.*' && maturin build --release --zig --compatibility manylinux_2_28
      - uses: actions/configure-pages@v5
        id: pages
      - run: cargo xtask book --publish
        env:
          MDBOOK_PREPROCESSOR__INFLIGHT__ADDRESS: ${{ steps.pages.outputs.base_url }}
          # For the page that Pages shows in place of a missing one.
          MDBOOK_OUTPUT__HTML__SITE_URL: /${{ github.event.repository.name }}/
          # For `git clone`, the lessons' dependencies, and each listing's link to its source.
          MDBOOK_OUTPUT__HTML__GIT_REPOSITORY_URL: ${{ github.server_url }}/${{ github.repository }}
      - uses: actions/upload-pages-artifact@v5
        with:
          path: target/book

  deploy:
    needs: [test, build]
    runs-on: ubuntu-24.04
    permissions:
      pages: write
      id-token: write
    environment:
      name: github-pages
      url: ${{ steps.deployment.outputs.page_url }}
    steps:
      - id: deployment
        uses: actions/deploy-pages@v5
