name: minimum versions
on:
  push:
    branches: [main]
  pull_request:
permissions:
  contents: read
jobs:
  test:
    runs-on: ubuntu-latest
    env:
      PIP_EXTRA_INDEX_URL: https://download.pytorch.org/whl/cpu # the runners have no GPU
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version-file: .python-version
      - name: Install the oldest version that settings.ini allows of each requirement
        run: |
          sed -n '/^runtime/,/^$/s/>=/==/p' settings.ini > minimum.txt
          pip install --requirement minimum.txt --editable . hypothesis ipywidgets onnx pytest scikit-image
      - run: facealbedo assets
      - name: Run the commands and the Python interface
        run: >
          pytest -k "not two_processes" tests/test_app.py tests/test_assets.py tests/test_folders.py tests/test_jobs.py
          tests/test_kept_work.py tests/test_photo.py tests/test_pipeline.py tests/test_video.py tests/test_wrong_answers.py
