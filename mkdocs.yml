site_name: Plugfolio
site_dir: out/site
# So that the site opens from a folder, with no server.
use_directory_urls: false
strict: true
validation:
  omitted_files: warn
  anchors: warn

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections]
  palette:
    - { media: "(prefers-color-scheme: light)", scheme: default }
    - { media: "(prefers-color-scheme: dark)", scheme: slate }

markdown_extensions: [pymdownx.highlight, pymdownx.superfences, tables]

plugins:
  - search
  - mkdocs-jupyter:
      { execute: true, allow_errors: false, cache: false, include: ["*.ipynb"], include_source: true }
  - mkdocstrings:
      handlers:
        python:
          paths: [framework]
          options:
            heading_level: 3
            show_root_heading: true
            show_root_full_path: false
            show_bases: false
            members_order: source
            show_source: false
            show_if_no_docstring: true
            separate_signature: true
            inherited_members: true
            merge_init_into_class: true
            filters: ["!^_", "!^model_"]

nav:
  - index.md
  - tutorial.md
  - Walk-throughs: [scripts.md, plugins.md, factors.md, every-evening.md, notebook.ipynb]
  - Data: [data.md, vendors.md, formulas.md]
  - Models: [studies.md, training.md, sweeps.md, cache.md]
  - Trading: [strategies.md, portfolios.md, trading.md]
  - Results: [report.md, statistics.md, trust.md, files.md]
  - Methods:
      - methods/features.md
      - methods/ridge-trees-ensemble.md
      - methods/low-rank.md
      - methods/lle-pca-rf-lstm.md
      - methods/pca-grnn-arima.md
      - methods/networks.md
      - methods/sliding-cart.md
      - papers.md
  - Reference: [api.md, glossary.md, performance.md, architecture.md, backtrader-internals.md]
