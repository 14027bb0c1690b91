# `make docs` builds the manual as a site. Its pages load nothing from other hosts.
site_name: streamgom
site_dir: out/site
strict: true
exclude_docs: |
  *.py
  __pycache__/
hooks: [docs/hooks.py]
theme:
  name: material
  font: false
  features: [navigation.sections, navigation.footer, content.code.copy, search.highlight]
  palette:
    - {media: "(prefers-color-scheme: light)", scheme: default, primary: teal}
    - {media: "(prefers-color-scheme: dark)", scheme: slate, primary: teal}
extra_css: [site.css]
plugins:
  - search: {separator: '[\s\-.,:;=()\[\]"/]+'}  # so that `lateness` finds `input.lateness`
markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - sane_lists
  - toc: {permalink: true}
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - index.md
  - tutorial.md
  - On call:
      - tasks/check-the-service.md
      - tasks/results-have-stopped.md
      - tasks/events-arrive-late.md
      - tasks/records-are-set-aside.md
      - tasks/recover-lost-state.md
  - Set up:
      - tasks/run-the-service.md
      - tasks/ship-logs.md
      - tasks/feed-files.md
      - tasks/run-nightly.md
      - tasks/size-the-service.md
      - tasks/choose-a-store.md
      - tasks/secure-connections.md
      - tasks/deploy-on-kubernetes.md
  - Change results:
      - tasks/load-history.md
      - tasks/change-the-gap.md
      - tasks/forget-a-person.md
      - tasks/define-sessions.md
      - tasks/write-a-job.md
  - Use results:
      - tasks/read-results.md
      - tasks/query-cassandra.md
      - tasks/act-on-results.md
  - Reference:
      - reference/command-line.md
      - reference/configuration.md
      - reference/python.md
      - reference/metrics.md
      - input.md
      - reference/avro-and-protobuf.md
      - reference/expressions.md
      - reference/sessions.md
      - reference/flows.md
      - reference/statements.md
      - reference/storage.md
      - guarantees.md
      - reference/glossary.md
  - Compared:
      - performance.md
      - alternatives.md
  - Internals:
      - architecture.md
      - internals/protocol.md
      - internals/corrections.md
      - stored-formats.md
      - internals/testing.md
      - internals/benchmarks.md
