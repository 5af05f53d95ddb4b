# Copy this to .github/workflows/quantgate.yml, and put in the place of your copy of quantgate.
# docs/tasks/nightly.md describes it.
name: quantgate

on:
  pull_request:
  push:
    branches: [master]
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:
    inputs:
      event:
        description: The id of an event to accept. Without one, a night is measured.
      reason:
        description: Why it is accepted.

permissions:
  contents: read

concurrency:
  group: quantgate-${{ (github.event_name == 'pull_request' || github.event_name == 'push') && github.ref || 'nightly' }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

env:
  SUITE: nightly
  BRANCH: quantgate

jobs:
  # A pull request can read only the caches of its own and of master, which is why a push runs too.
  compare:
    if: github.event_name == 'pull_request' || github.event_name == 'push'
    continue-on-error: ${{ github.event_name == 'push' }}
    runs-on: ubuntu-latest
    permissions:
      contents: read
      pull-requests: write
    steps:
      - uses: actions/checkout@v6
      - uses: OWNER/quantgate@main

  build:
    if: github.event_name == 'schedule' || (github.event_name == 'workflow_dispatch' && !inputs.event)
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v6
      - uses: OWNER/quantgate@main
        with: {compare: false}
      - uses: actions/cache/restore@v5
        with:
          path: ~/.cache/quantgate
          key: quantgate-history-${{ github.run_id }}
          restore-keys: quantgate-history-
      - run: |
          "$QUANTGATE_NIGHTLY" build "$RUNNER_TEMP/night"
          tar -cf "$RUNNER_TEMP/given.tar" -C "$RUNNER_TEMP/night" given
      - uses: actions/upload-artifact@v7
        with:
          name: given
          path: ${{ runner.temp }}/given.tar
          overwrite: true

  measure:
    needs: build
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2, 3, 4]
    steps:
      - uses: actions/checkout@v6
      - uses: OWNER/quantgate@main
        with: {compare: false}
      - uses: actions/download-artifact@v8
        with:
          name: given
          path: ${{ runner.temp }}/night
      - run: |
          tar -xf "$RUNNER_TEMP/night/given.tar" -C "$RUNNER_TEMP/night"
          "$QUANTGATE_NIGHTLY" measure "$RUNNER_TEMP/night" ${{ matrix.shard }}/${{ strategy.job-total }} --speed
      - uses: actions/upload-artifact@v7
        with:
          name: shard-${{ matrix.shard }}
          path: ${{ runner.temp }}/night/shard-${{ matrix.shard }}
          overwrite: true

  publish:
    needs: measure
    if: ${{ !cancelled() && (needs.measure.result == 'success' || inputs.event) }}
    runs-on: ubuntu-latest
    permissions:
      contents: write
      issues: write
      pages: write
      pull-requests: write
    steps:
      - uses: actions/checkout@v6
        with: {fetch-depth: 0}
      - uses: OWNER/quantgate@main
        with: {compare: false}
      - uses: actions/cache/restore@v5
        with:
          path: ~/.cache/quantgate
          key: quantgate-history-${{ github.run_id }}
          restore-keys: quantgate-history-
      - uses: actions/download-artifact@v8
        with:
          pattern: shard-*
          path: ${{ runner.temp }}/night
      - run: '"$QUANTGATE_NIGHTLY" publish "$RUNNER_TEMP/night"'
        env:
          GH_TOKEN: ${{ github.token }}
          EVENT: ${{ inputs.event }}
          REASON: ${{ inputs.reason }}
          QUANTGATE_DISK_BUDGET: 2
      - uses: actions/cache/save@v5
        if: ${{ !cancelled() }}
        with:
          path: ~/.cache/quantgate
          key: quantgate-history-${{ github.run_id }}
