# Generated from src/paleoml/pipeline/stages.py and the imports. Do not edit; rewrite it with
# `python -m paleoml.pipeline.dvc_file`.
# Each study in params.yaml runs prepare → validate → train → register → report.
# mlruns/ is no stage's output, since DVC deletes those: `paleoml register` refills it from them.
vars:
  - finds: {}
stages:
  core:
    desc: Hash the code that the stages share. A change of it reruns them all.
    cmd: paleoml stage core
    deps:
      - src/paleoml/config
      - src/paleoml/data
      - src/paleoml/datasets/context_columns.py
      - src/paleoml/datasets/dataset.py
      - src/paleoml/datasets/record_tables.py
      - src/paleoml/datasets/sample_tables.py
      - src/paleoml/exceptions.py
      - src/paleoml/inference
      - src/paleoml/modalities/backbones.py
      - src/paleoml/modalities/coordinates
      - src/paleoml/modalities/file_decoding.py
      - src/paleoml/modalities/file_features.py
      - src/paleoml/modalities/images.py
      - src/paleoml/modalities/measurements.py
      - src/paleoml/modalities/occlusion.py
      - src/paleoml/modalities/onnx_features.py
      - src/paleoml/modalities/protocols.py
      - src/paleoml/modalities/rasters.py
      - src/paleoml/modalities/registry.py
      - src/paleoml/modalities/table/numbers.py
      - src/paleoml/pipeline/outputs.py
      - src/paleoml/tabular
      - src/paleoml/utils
    outs:
      - artifacts/_core.sha256
  prepare:
    foreach: ${studies}
    do:
      desc: Read the data, and resolve its labels, groups and variables.
      cmd: paleoml stage prepare ${key}
      deps:
        - ${item.prepare.data}
        - artifacts/_core.sha256
        - src/paleoml/modalities/${item.prepare.kind}
        - src/paleoml/datasets/building.py
        - src/paleoml/datasets/coordinate_tables.py
        - src/paleoml/modalities/detection.py
        - src/paleoml/pipeline/experiments.py
        - src/paleoml/pipeline/prepare.py
        - src/paleoml/sources
      params:
        - prepare
        - studies.${key}.prepare
      outs:
        - artifacts/${key}/dataset.json
  validate:
    foreach: ${studies}
    do:
      desc: Run the Great Expectations suite. An error stops the pipeline.
      cmd: paleoml stage validate ${key}
      deps:
        - artifacts/${key}/dataset.json
        - artifacts/_core.sha256
        - src/paleoml/modalities/${item.prepare.kind}
        - src/paleoml/modalities/validation_settings.py
        - src/paleoml/pipeline/experiments.py
        - src/paleoml/pipeline/validate.py
        - src/paleoml/reporting
        - src/paleoml/validation
      params:
        - validate
        - studies.${key}.validate
      outs:
        - artifacts/${key}/validation.json
        - artifacts/${key}/data-docs:
            persist: true
        - artifacts/${key}/offending-rows.csv:
            persist: true
  train:
    foreach: ${studies}
    do:
      desc: Tune with Optuna, score on held-out groups, and export an ONNX bundle.
      cmd: paleoml stage train ${key}
      deps:
        - artifacts/${key}/dataset.json
        - artifacts/${key}/validation.json
        - artifacts/_core.sha256
        - src/paleoml/modalities/${item.prepare.kind}
        - src/paleoml/learn
        - src/paleoml/pipeline/experiments.py
        - src/paleoml/pipeline/refit.py
        - src/paleoml/pipeline/train.py
        - src/paleoml/pipeline/user_dependencies.py
        - src/paleoml/tracking/__init__.py
        - src/paleoml/tracking/frame_prediction.py
        - src/paleoml/tracking/references.py
      params:
        - train
        - studies.${key}.train
      outs:
        - artifacts/${key}/bundle:
            persist: true
        - artifacts/${key}/history.json
  register:
    foreach: ${studies}
    do:
      desc: Log the trials to MLflow, and register the bundle as the candidate.
      cmd: paleoml stage register ${key}
      deps:
        - artifacts/${key}/bundle
        - artifacts/${key}/history.json
        - artifacts/_core.sha256
        - src/paleoml/modalities/${item.prepare.kind}
        - src/paleoml/pipeline/register.py
        - src/paleoml/pipeline/trained_study.py
        - src/paleoml/reporting/recognition.py
        - src/paleoml/tracking
      outs:
        - artifacts/${key}/registered.json
  report:
    foreach: ${studies}
    do:
      desc: Write the report, the tables for a paper, and the metrics and plot data.
      cmd: paleoml stage report ${key}
      deps:
        - artifacts/${key}/bundle
        - artifacts/${key}/history.json
        - artifacts/${key}/registered.json
        - artifacts/_core.sha256
        - src/paleoml/modalities/${item.prepare.kind}
        - src/paleoml/learn/training/intervals.py
        - src/paleoml/pipeline/report.py
        - src/paleoml/pipeline/study_tables.py
        - src/paleoml/pipeline/trained_study.py
        - src/paleoml/reporting
        - src/paleoml/tracking
      outs:
        - artifacts/${key}/report:
            persist: true
        - reports/${key}/held-out.csv:
            persist: true
            cache: false
        - reports/${key}/classes.csv:
            persist: true
            cache: false
      metrics:
        - reports/${key}/metrics.json:
            cache: false
      plots:
        - reports/${key}/calibration.csv:
            cache: false
            template: linear
            x: stated
            y: observed
            title: '${key}: calibration'
        - reports/${key}/confusion.csv:
            cache: false
            template: confusion_normalized
            x: predicted
            y: actual
            title: '${key}: confusions'
        - reports/${key}/coverage.csv:
            cache: false
            template: linear
            x: answered
            y: accuracy
            title: '${key}: accuracy against coverage'
        - reports/${key}/tuning.csv:
            cache: false
            template: scatter
            x: trial
            y: brier
            title: '${key}: tuning'
  identify:
    foreach: ${finds}
    do:
      desc: Identify a study's unlabelled samples.
      cmd: paleoml stage identify ${key}
      deps:
        - ${item}
        - artifacts/${key}/bundle
        - artifacts/_core.sha256
        - src/paleoml/commands
        - src/paleoml/modalities/photo
        - src/paleoml/pipeline/user_dependencies.py
        - src/paleoml/reporting
        - src/paleoml/tracking/__init__.py
        - src/paleoml/tracking/frame_prediction.py
        - src/paleoml/tracking/references.py
      params:
        - studies.${key}
      outs:
        - reports/${key}/finds.csv:
            cache: false
  reproduce:
    foreach: ${papers}
    do:
      desc: Validate a paper's data, run its protocol, and register its best tuned model.
      cmd: paleoml stage reproduce ${key}
      deps:
        - ${item.data}
        - artifacts/_core.sha256
        - src/paleoml/papers/${item.code.package}
        - src/paleoml/modalities/${item.code.kind}
        - src/paleoml/datasets/building.py
        - src/paleoml/datasets/coordinate_tables.py
        - src/paleoml/learn
        - src/paleoml/modalities/detection.py
        - src/paleoml/modalities/validation_settings.py
        - src/paleoml/papers/__init__.py
        - src/paleoml/papers/declaration.py
        - src/paleoml/papers/model_sections.py
        - src/paleoml/papers/reproduction.py
        - src/paleoml/pipeline/experiments.py
        - src/paleoml/pipeline/paper_registration.py
        - src/paleoml/pipeline/prepare.py
        - src/paleoml/pipeline/refit.py
        - src/paleoml/pipeline/register.py
        - src/paleoml/pipeline/report.py
        - src/paleoml/pipeline/reproduce.py
        - src/paleoml/pipeline/study_tables.py
        - src/paleoml/pipeline/train.py
        - src/paleoml/pipeline/trained_study.py
        - src/paleoml/pipeline/user_dependencies.py
        - src/paleoml/pipeline/validate.py
        - src/paleoml/reporting
        - src/paleoml/sources
        - src/paleoml/tracking
        - src/paleoml/validation
      params:
        - validate
        - papers.${key}
      outs:
        - artifacts/_papers/${key}:
            persist: true
      metrics:
        - reports/_papers/${key}.json:
            cache: false
  index:
    desc: Set every paper's published figures beside ours, on one page.
    cmd: paleoml stage index
    deps:
      - reports
      - artifacts/_core.sha256
      - src/paleoml/papers/__init__.py
      - src/paleoml/papers/declaration.py
      - src/paleoml/papers/reproduction.py
      - src/paleoml/pipeline/index.py
      - src/paleoml/reporting
    outs:
      - artifacts/index.html:
          persist: true
