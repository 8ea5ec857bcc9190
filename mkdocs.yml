site_name: himae
theme:
  name: material
  font: false  # the site fetches nothing
strict: true
markdown_extensions:
  - pymdownx.superfences
  - toc:
      permalink: true
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            heading_level: 3
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            separate_signature: false
            merge_init_into_class: true
nav:
  - index.md
  - Recordings: [screening.md, beats.md, summary.md, review.md, formats.md]
  - Cohorts: [manifests.md, validating.md, training.md, statistics.md]
  - Models: [models.md, pretraining.md, pytorch.md, deploying.md]
  - Evidence: [results.md, performance.md, paper.md]
  - Inside: [architecture.md, engine.md]
  - api.md
