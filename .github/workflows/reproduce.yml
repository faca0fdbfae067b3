name: reproduce
on:
  workflow_dispatch:
    inputs:
      experiment:
        type: choice
        options: [benchmarks, judge_app, train_tone, train_cover, train_rogue, ablate_rogue, train_id2albedo, build_head, build_maps, train_generator, judge_generator, build_tone_sets]
      preset:
        type: choice
        options: [smoke, laptop, paper]
      runner:
        description: Other presets than smoke need a runner of your own, with FACEALBEDO_DATA set
        default: ubuntu-latest
permissions:
  contents: read
jobs:
  papermill:
    runs-on: ${{ inputs.runner }}
    env:
      EXPERIMENT: ${{ inputs.experiment }}
      PRESET: ${{ inputs.preset }}
      # GitHub's runners have no GPU; one of your own may.
      PIP_EXTRA_INDEX_URL: ${{ inputs.runner == 'ubuntu-latest' && 'https://download.pytorch.org/whl/cpu' || '' }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: pip install --editable '.[train,benchmark,notebooks]'
      - run: papermill "nbs/experiments/$EXPERIMENT.ipynb" run.ipynb -p preset "$PRESET"
      - uses: actions/upload-artifact@v4
        with:
          path: runs/*/*/*.json # the figures only: the rest may show people
