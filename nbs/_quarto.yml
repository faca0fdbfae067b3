project:
  type: website
  output-dir: _docs

format:
  html:
    theme: cosmo
    toc: true
    html-math-method: mathml

website:
  title: facealbedo
  search: true
  page-navigation: true
  sidebar:
    style: floating
    collapse-level: 1
    contents:
      - index.ipynb
      - section: Manual
        contents: [docs/usage.md, docs/audit.md, docs/own-models.md, docs/conventions.md, docs/model-card.md, docs/results.md, docs/benchmarks.md, docs/data.md, docs/training.md, docs/papers.md, interface.ipynb, CONTRIBUTING.md, CHANGELOG.md, NOTICE.md]
      - docs/course.md
      - 00_why.ipynb
      - { section: 1. Colour and files, contents: 01_core/* }
      - { section: 2. Graphics, contents: 02_graphics/* }
      - { section: 3. The morphable head, contents: 03_morphable/* }
      - { section: 4. Seeing faces, contents: 04_perception/* }
      - { section: 5. Training, contents: 05_training/* }
      - { section: 6. ROGUE, contents: 06_rogue/* }
      - { section: 7. ID2Albedo, contents: 07_id2albedo/* }
      - { section: 8. Skin tone, contents: 08_skin/* }
      - { section: 9. Albedo, contents: 09_albedo/* }
      - { section: 10. The application, contents: 10_app/* }
      - { section: 11. Many photos, contents: 11_batch/* }
      - { section: 12. Evaluation, contents: 12_evaluation/* }
      - 13_cli.ipynb
      - 14_playground.ipynb
      - { section: Experiments, contents: experiments/* }
