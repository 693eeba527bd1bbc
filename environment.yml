# From the checkout: conda env create -f environment.yml && conda activate armnb && armnb lab --folder notebooks
name: armnb
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python>=3.11
  - anywidget>=0.9.13
  - c-compiler
  - cffi>=1.17
  - ipywidgets>=8.1
  - jupyterlab>=4.2
  - matplotlib-base>=3.8
  - ml_dtypes>=0.5
  - numpy>=2.0
  - onnx>=1.18
  - pandas>=2.2
  - pip
  - python-flatbuffers>=24.3
  - simde>=0.8
  - tqdm>=4.66
  - pip:
      - --editable .  # also brings the TFLite schema, which conda-forge lacks
