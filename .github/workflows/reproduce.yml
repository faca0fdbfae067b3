name: reproduce
on:
  workflow_dispatch:
    inputs:
      experiments:
        description: >-
          Notebooks of nbs/experiments, in order and separated by spaces. Some read what another leaves in runs/:
          "train_rogue ablate_rogue", or "build_maps train_generator judge_generator"
        default: benchmarks
      preset:
        type: choice
        options: [smoke, laptop, gpu, paper]
      runner:
        description: Other presets than smoke need a runner of your own, with FACEALBEDO_DATA set
        default: ubuntu-latest
permissions:
  contents: read
jobs:
  papermill:
    runs-on: ${{ inputs.runner }}
    env:
      EXPERIMENTS: ${{ inputs.experiments }}
      PRESET: ${{ inputs.preset }}
      # GitHub's runners have no GPU; one of your own may.
      PIP_EXTRA_INDEX_URL: ${{ inputs.runner == 'ubuntu-latest' && 'https://download.pytorch.org/whl/cpu' || '' }}
    steps:
      - uses: actions/checkout@v4
        with:
          clean: false # a runner of your own keeps runs/, so a later job resumes or reads it
      - uses: actions/setup-python@v5
        with:
          python-version-file: .python-version
      - run: pip install --editable '.[train,benchmark,notebooks]'
      - run: |
          for experiment in $EXPERIMENTS; do
            papermill "nbs/experiments/$experiment.ipynb" run.ipynb -p preset "$PRESET"
          done
      - uses: actions/upload-artifact@v4
        with:
          path: runs/*/*/*.json # the figures only: the rest may show people
