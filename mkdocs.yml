site_name: lossmith
site_description: Loss and evaluation functions for machine learning
theme:
  name: readthedocs
  # The theme would otherwise fetch a script from another site.
  highlightjs: false

nav:
  - Begin:
      - Start: index.md
      - choosing.md
      - scikit-learn.md
  - Score:
      - scoring.md
      - decisions.md
      - calibration.md
      - distributions.md
      - ranking.md
      - files.md
  - Compare:
      - comparing.md
      - validation.md
      - reports.md
  - Train:
      - writing-a-loss.md
      - training.md
      - boosters.md
      - frameworks.md
      - saving.md
  - Look up:
      - catalogue.md
      - command-line.md
      - api.md
      - methods.md
      - limits.md
      - performance.md
      - architecture.md

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - pymdownx.superfences

hooks:
  - scripts/manual_hooks.py

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            extensions: ["scripts/manual_hooks.py:FenceExamples"]
            filters:
              - "!^_(?!_call__$|_init__$)"
              # These are for the package's other layers.
              - "!^(add|batch|emptied|option|readers|reading_options|trace_.*|values)$"
            heading_level: 3
            inherited_members: true
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false
