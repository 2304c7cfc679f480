site_name: trtmc
site_description: Bring your own kernel for TensorRT
use_directory_urls: false
theme:
  name: readthedocs
  highlightjs: false

hooks:
  - tools/docs/generated_pages.py

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            docstring_section_style: list
            docstring_options:
              returns_multiple_items: false
              returns_named_value: false
            filters: ["!^_", "^__(call|getitem)__$"]
            inherited_members: true
            members_order: source
            merge_init_into_class: true
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - Start:
      - trtmc: index.md
      - first-kernel.md
      - quickstart.md
  - How to:
      - compiling.md
      - published-cuda.md
      - triton.md
      - engines.md
      - sizes.md
      - debugging.md
      - replacement.md
      - onnx.md
      - attention.md
      - precision.md
      - pytorch.md
      - tuning.md
      - models.md
      - large-models.md
      - kernels.md
      - families.md
      - stock-tools.md
      - deployment.md
      - machines.md
      - bazel.md
      - logging.md
  - Reference:
      - reference/command.md
      - Python:
          - reference/trtmc.md
          - reference/trtmc.compile.md
          - reference/trtmc.byok.md
          - reference/trtmc.graph.md
          - reference/trtmc.autotune.md
          - reference/trtmc.kernels.md
          - reference/trtmc.families.md
          - reference/trtmc.runtime.md
          - reference/trtmc.torch.md
          - reference/trtmc.errors.md
      - signatures.md
      - plugin.md
      - bundles.md
      - glossary.md
      - measurements.md
      - testing.md
  - Design:
      - architecture.md
      - CONTRIBUTING.md
