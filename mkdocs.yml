site_name: spatialgan
site_description: Find out whether a spatial GAN uses its covariates, why not, and how to fix it
exclude_docs: |
  *.py
  !pix2pix_loop.py

theme:
  name: material
  font: false
  features: [navigation.sections, navigation.footer, content.code.copy]
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
      primary: blue
    - media: "(prefers-color-scheme: dark)"
      scheme: slate
      primary: blue

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - pymdownx.superfences
  - toc:
      permalink: true

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            extensions: [docs/field_comments.py]
            filters: ["!^_", "^__call__$", "!^model_config$"]
            merge_init_into_class: true
            heading_level: 3
            members_order: source
            separate_signature: true
            show_bases: false
            show_if_no_docstring: true
            show_root_full_path: false
            show_root_heading: true
            show_signature_annotations: true
            show_source: false

nav:
  - Start:
      - index.md
      - tutorial.md
  - Jobs:
      - explore.md
      - present.md
      - triage.md
      - monitor.md
      - publish.md
  - Your files:
      - your-data.md
      - your-model.md
      - recipes.md
  - Results:
      - reading-a-diagnosis.md
      - gallery.md
      - statistics.md
      - figures.md
  - Reference:
      - dashboard.md
      - serving.md
      - commands.md
      - remedies.md
      - training.md
      - generating.md
      - api.md
      - glossary.md
      - architecture.md
