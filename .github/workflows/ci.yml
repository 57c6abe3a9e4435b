name: CI

on:
  pull_request:
  push:
    branches: [main]
  schedule:
    - cron: "17 3 * * *"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  everyday:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
      - uses: actions/setup-java@v4
        with: {distribution: temurin, java-version: 17}
      - run: .ci/run
      - if: failure()
        uses: actions/upload-artifact@v4
        with: {name: kafka-logs, path: target/tmp/kafka}

  # Together with the job above, these are `scripts/test --all`.
  slow:
    if: github.event_name != 'pull_request'
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        suite: [faults, spool, loom, old-kafka, services, schema-registry, groups, soak, simulation, features, peers, c-install,
          oldest-rust, glibc, musl, aarch64, kernels, sanitizers, audit]
    env:
      CARGO_INCREMENTAL: 0
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
      - uses: actions/setup-java@v4
        with: {distribution: temurin, java-version: 17}
      - run: scripts/test ${{ matrix.suite }}
