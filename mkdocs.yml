site_name: riskcert
site_description: Risk certificates for data-driven designs, controllers and models.
theme:
  name: readthedocs
  highlightjs: false
nav:
  - First steps: index.md
  - In the browser: browser.md
  - What a certificate means: certificates.md
  - Which method: choosing.md
  - Tutorials:
      - Overview: examples.md
      - Power flow at 5%: examples/power-flow.md
      - A controller in closed loop: examples/closed-loop.md
      - Capacity now, dispatch later: examples/capacity.md
      - Storage without foresight: examples/storage.md
      - A fault detector: examples/fault-detector.md
      - Patients with several visits: examples/patients.md
      - An evaluation with several tries: examples/evaluation.md
      - A value-at-risk through a crisis: examples/value-at-risk.md
      - A design from a time series: examples/time-series.md
      - CasADi and Pyomo: examples/other-solvers.md
  - Tasks:
      - Design under uncertainty:
          - Scenario programs: scenario.md
          - A target risk: target-risk.md
          - Prices and conflicts: prices.md
          - Penalties, discarding and other solvers: scenario-options.md
          - Two stages, and objectives over scenarios: two-stage.md
          - Program files: programs.md
          - MPS and LP files: model-files.md
      - Certify a model:
          - Classifiers and regressors: estimators.md
          - Prediction intervals: intervals.md
          - Targets for a class: thresholds.md
          - Sets of labels, and abstention: sets.md
          - A claim for each subgroup: subgroups.md
          - Regions: regions.md
          - Support vectors: svm.md
          - Your own learner: pick-to-learn.md
          - PyTorch networks: networks.md
          - From a spreadsheet: spreadsheets.md
          - Models from other tools: predictions.md
      - Keep rows private:
          - Private learning: private.md
          - Private models: private-models.md
          - Private tables and schemas: private-tables.md
          - The ledger: ledger.md
      - Dependent rows:
          - Are the rows independent?: independence.md
          - Several rows from one unit: groups.md
          - Limits that track a record: tracking.md
      - Watch a result in service: monitoring.md
      - Large data: scale.md
      - Verify and report: checking.md
      - Compare and audit: auditing.md
  - Theory:
      - Bounds: bounds.md
      - Compressions: compressions.md
      - Scenario programs: scenario-theory.md
      - Tightness: tightness.md
  - Reference:
      - Commands: commands.md
      - Python: api.md
      - Reading tables: tables.md
      - File formats: formats.md
      - Limits: limits.md
      - Benchmarks: benchmarks.md
      - How a solve works: how-a-solve-works.md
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
