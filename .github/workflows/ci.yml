name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          # The last is the default.
          python-version: |
            3.12
            3.11
      - uses: actions/setup-java@v4
        with:
          distribution: temurin
          java-version: 21
      - name: Make room for two installations of torch
        run: sudo rm -rf /usr/local/lib/android /usr/share/dotnet
      - run: GPUSPARSE_TEST_JDK="$JAVA_HOME_21_X64" .ci/run
