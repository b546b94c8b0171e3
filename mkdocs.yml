site_name: spectralflow
use_directory_urls: false  # so that site/index.html can be read without a server
hooks: [docs/hooks.py]
extra_css: [manual.css]
exclude_docs: |
  hooks.py
  __pycache__/

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.footer, navigation.sections]
  palette:
    - {media: "(prefers-color-scheme: light)", scheme: default}
    - {media: "(prefers-color-scheme: dark)", scheme: slate}

nav:
  - Start: index.md
  - tutorial.md
  - paper.md
  - Densities: [kernel-flows.md, bifurcations.md, clouds.md]
  - Networks:
      [networks.md, representations.md, resnets.md, ground-states.md, pdes.md, generalisation.md,
       estimators.md]
  - Runs: [solving.md, solutions.md, frequency.md, files.md, sweeps.md]
  - Reference: [api.md, numerics.md, validation.md, performance.md]
  - Development: [architecture.md, extending.md]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true, toc_depth: 3}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            extensions: [docs/hooks.py]
            # Private names, and the methods by which the library's parts call each other.
            filters:
              - "!^_"
              - "!^(apply|in_space|kernel|labels|layer|on_torus|quick_risk|seconds|structure|verify)$"
            # One entry may cover two arguments, as `rtol, atol` does.
            docstring_options: {warn_missing_types: false, warn_unknown_params: false}
            docstring_section_style: list
            group_by_category: false
            heading_level: 3
            line_length: 88
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_attribute_values: false
            show_bases: false
            show_root_full_path: false
            show_root_toc_entry: false
            show_source: false
