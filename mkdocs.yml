site_name: RainRig
use_directory_urls: false  # so that site/index.html works without a server
theme:
  name: readthedocs
  highlightjs: false  # it loads from a CDN
  navigation_depth: 3
hooks: [docs/site_hooks.py]
exclude_docs: |
  *.py
  __pycache__/

# --strict turns these warnings into errors.
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - pymdownx.superfences
  - toc: {permalink: true}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [., plugins]
          options:
            # A NamedTuple has no signature to match its Args section against.
            docstring_options: {warn_unknown_params: false, warn_missing_types: false}
            docstring_section_style: list
            heading_level: 3
            merge_init_into_class: true
            separate_signature: true
            show_attribute_values: false
            show_if_no_docstring: true
            show_root_toc_entry: false
            show_signature_annotations: true
            show_source: false
            filters: ["!^_", "^__call__$"]

nav:
  - Getting started:
      - Overview: index.md
      - install.md
      - tutorial.md
      - glossary.md
  - Rain and models:
      - rain.md
      - effects.md
      - sequences.md
      - deraining.md
      - segmentation.md
      - detection.md
      - robustness.md
      - training.md
      - scores.md
  - Data:
      - datasets.md
      - masks.md
      - images.md
      - video.md
      - files.md
      - export.md
      - sharing.md
  - Rigs:
      - building-a-rig.md
      - capture.md
      - drivers.md
      - simulator.md
      - scale.md
  - Reference:
      - recipes.md
      - commands.md
      - api.md
      - plugins.md
      - driver-plugins.md
      - run-format.md
  - Results:
      - papers.md
      - accuracy.md
      - performance.md
      - model-card.md
  - Development:
      - contributing.md
      - architecture.md
      - changelog.md
