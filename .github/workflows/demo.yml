name: demo
on:
  push:
    branches: [main]
permissions:
  contents: read
jobs:
  install:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    env:
      PIP_EXTRA_INDEX_URL: https://download.pytorch.org/whl/cpu # the runners have no GPU
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version-file: .python-version
      - run: pip install . scikit-image
      - run: python -c "from skimage import data, io; io.imsave('astronaut.png', data.astronaut())"
      - run: facealbedo estimate astronaut.png --out out
