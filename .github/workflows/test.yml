name: test
on:
  push:
    branches: [main]
  pull_request:
permissions:
  contents: read
jobs:
  lint:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: make lint site

  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 90
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
          cache: pip
      - name: Install as a user does
        run: python -m pip install .
      - name: Build, ask and check, away from the source
        working-directory: ${{ runner.temp }}
        run: |
          bmfkit run --sample
          bmfkit count --by kind --root sample
          bmfkit search food --root sample
          bmfkit check 07-0000002 07-0000902 --output checked.xlsx --root sample
      - name: Install the test tools
        run: python -m pip install --editable ".[dev]"
      - name: Test
        run: python -m pytest -n auto
        env:
          PYTHONUTF8: "1"  # the tests read and write files without naming an encoding
