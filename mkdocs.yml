site_name: riskcert
site_description: Risk certificates for data-driven designs, controllers and models.
theme:
  name: readthedocs
  highlightjs: false
nav:
  - First steps: index.md
  - Which method: choosing.md
  - What a certificate means: certificates.md
  - Methods:
      - Scenario programs: scenario.md
      - More scenario routes: scenario-options.md
      - Scenario examples: examples.md
      - Pick-to-Learn: pick-to-learn.md
      - Classifiers and regressors: estimators.md
      - Prediction intervals: intervals.md
      - Targets for a class: thresholds.md
      - Regions: regions.md
      - Support vectors: svm.md
      - Private learning: private.md
      - Privacy ledger: ledger.md
      - Your own compression: compressions.md
  - Without Python:
      - From a spreadsheet: spreadsheets.md
      - Models from other tools: predictions.md
      - Program files: programs.md
      - Tables: tables.md
  - Checking:
      - Verify and report: checking.md
      - Comparing and auditing: auditing.md
  - Theory:
      - Bounds: bounds.md
      - Tightness: tightness.md
  - Reference:
      - Large data: scale.md
      - Commands: commands.md
      - Python: api.md
      - File formats: formats.md
      - Limits: limits.md
      - Benchmarks: benchmarks.md
validation:
  omitted_files: warn
  anchors: warn
markdown_extensions:
  - mkdocs-click
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            show_root_heading: true
            show_source: false
            inherited_members: true
            docstring_section_style: list
            docstring_options:
              warn_missing_types: false
