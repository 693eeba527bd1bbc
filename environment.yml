# From the checkout: conda env create -f environment.yml && conda activate armnb && jupyter lab notebooks
name: armnb
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python>=3.11
  - c-compiler
  - cffi>=1.17
  - jupyterlab>=4.2
  - matplotlib-base>=3.8
  - numpy>=2.0
  - onnx>=1.18
  - pandas>=2.2
  - pip
  - pip:
      - --editable .
