# `make docs` copies the pages to build/manual in the repository's layout, so that the same links
# work on the site and in plain Markdown.
site_name: infobottle
docs_dir: build/manual
site_dir: build/site
use_directory_urls: false
strict: true
validation:
  anchors: warn
  omitted_files: warn

theme:
  name: readthedocs
  navigation_depth: 3

markdown_extensions:
  - toc:
      permalink: true

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [pkg]
          options:
            docstring_style: numpy
            docstring_section_style: list
            filters: ["!^_"]
            heading_level: 3
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_root_heading: true
            show_source: false

nav:
  - Home: README.md
  - The bottleneck:
      - docs/solver.md
      - docs/tables.md
      - docs/encoders.md
      - docs/clustering.md
  - Information from samples:
      - docs/mutual-information.md
      - docs/conditional.md
      - docs/layers.md
  - Asset pricing:
      - docs/pricing.md
      - docs/input-files.md
      - docs/evaluation.md
      - docs/ipca.md
      - docs/custom-models.md
      - docs/study.md
  - Reference:
      - docs/api.md
      - docs/embedding.md
      - docs/gpu.md
      - docs/benchmarks.md
      - CHANGELOG.md
  - The project:
      - docs/architecture.md
      - docs/development.md
