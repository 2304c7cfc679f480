name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  cpu:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
      - uses: actions/cache@v4
        with:
          path: |
            ~/.cache/trtmc/downloads
            ~/.cache/trtmc/actions
          key: cpu-${{ hashFiles('tools/pins/lock.json') }}-${{ github.sha }}
          restore-keys: cpu-${{ hashFiles('tools/pins/lock.json') }}-
      - name: Allow the user namespaces of Bazel's sandbox
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: echo "build --disk_cache=$HOME/.cache/trtmc/actions" > user.bazelrc
      - run: .ci/run

  gpu:
    # A fork's code must not run on a machine of ours.
    if: github.event_name == 'push'
    runs-on: [self-hosted, linux, x64, gpu]
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
      - run: ./bazelw test --config=gpu //tests:byok_gpu //tests:compile_test //tests:networks_test //tests:torch_test
