site_name: armnb
site_dir: build/site
use_directory_urls: false
strict: true
hooks: [scripts/docs_hooks.py]
theme:
  name: material
  font: false
  features: [navigation.sections, content.code.copy]
markdown_extensions: [tables, pymdownx.superfences, { toc: { permalink: true } }]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: null
            filters: ["!^_"]
            merge_init_into_class: true
            show_attribute_values: false
            show_bases: false
            show_source: false
nav:
  - Getting started: index.md
  - The course: course.md
  - Guides:
      - networks.md
      - running.md
      - profiling.md
      - profile-files.md
      - comparing.md
      - widgets.md
      - quantizing.md
      - exporting.md
      - engines.md
      - board.md
      - testing.md
      - extending.md
      - kernels.md
      - armnn.md
  - Reference:
      - glossary.md
      - api.md
      - onnx.md
      - tflite.md
      - optimizer.md
      - support.md
      - files.md
      - limits.md
      - performance.md
  - Working on armnb:
      - architecture.md
      - development.md
