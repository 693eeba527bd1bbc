name: Race on Arm
on:
  push:
    branches: [main]
  workflow_dispatch:
permissions:
  contents: read

jobs:
  race:
    runs-on: ubuntu-24.04-arm
    timeout-minutes: 40
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - name: Fetch a public model
        run: |
          pip install huggingface-hub
          hf download Xenova/all-MiniLM-L6-v2 onnx/model.onnx --local-dir build/minilm
      - run: make .venv/dev.installed
      - name: Race against ONNX Runtime
        shell: bash
        run: make --silent race MODELS=build/minilm/onnx | tee -a "$GITHUB_STEP_SUMMARY"
