site_name: riskcert
site_description: Risk certificates for data-driven designs, controllers and models.
theme:
  name: readthedocs
  highlightjs: false
extra_css: [manual.css]
nav:
  - Begin:
      - Start here: index.md
      - First steps: first-steps.md
      - What a certificate means: certificates.md
  - Without Python:
      - In the browser: browser.md
      - From a spreadsheet: spreadsheets.md
      - Models from other tools: predictions.md
      - Program files: programs.md
      - MPS and LP files: model-files.md
  - Designs:
      - Scenario programs: scenario.md
      - A target risk: target-risk.md
      - Two stages, and objectives over scenarios: two-stage.md
      - Prices and conflicts: prices.md
      - Penalties, discarding and other solvers: scenario-options.md
  - Models and regions:
      - Classifiers and regressors: estimators.md
      - Prediction intervals: intervals.md
      - Targets for a class: thresholds.md
      - Sets of labels, and abstention: sets.md
      - A claim for each subgroup: subgroups.md
      - Regions: regions.md
      - Support vectors: svm.md
      - Your own learner: pick-to-learn.md
      - PyTorch networks: networks.md
      - Which method: choosing.md
  - Dependent rows:
      - Are the rows independent?: independence.md
      - Several rows from one unit: groups.md
      - Limits that track a record: tracking.md
  - Private rows:
      - Private learning: private.md
      - Private models: private-models.md
      - Private tables and schemas: private-tables.md
      - The ledger: ledger.md
  - Checking:
      - Verify and report: checking.md
      - Watch a result in service: monitoring.md
      - Compare and audit: auditing.md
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
  - Theory:
      - Bounds and planning: bounds.md
      - Compressions: compressions.md
      - Why a design's certificate is true: scenario-theory.md
      - Why a model's certificate is true: learning-theory.md
      - Support vectors: svm-theory.md
      - Groups and time series: dependent-theory.md
      - Privacy: private-theory.md
      - The bound is tight: tightness.md
  - Reference:
      - Commands: commands.md
      - Python: api.md
      - Reading tables: tables.md
      - Large data and simulators: scale.md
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
