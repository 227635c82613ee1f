site_name: bmfkit
site_description: The IRS Business Master File of tax-exempt organizations as a clean, typed, documented table
strict: true
hooks: [tools/site_links.py]
extra_css: [site.css]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false  # The site makes no requests to other hosts.
  features: [content.code.copy, navigation.footer, navigation.sections, search.highlight]
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
    - media: "(prefers-color-scheme: dark)"
      scheme: slate

# Only what GitHub also renders.
markdown_extensions:
  - pymdownx.highlight:
      pygments_lang_class: true
  - pymdownx.superfences
  - toc:
      permalink: true
      toc_depth: 3

nav:
  - Home: index.md
  - install.md
  - tutorial.md
  - For analysts:
      - analyst/profile.md
      - analyst/counting.md
      - analyst/places.md
      - analyst/history.md
      - analyst/finding.md
      - analyst/cohorts-and-sql.md
      - analyst/notebooks.md
      - analyst/traps.md
      - analyst/own-columns.md
  - For grants managers:
      - grants/checking.md
      - grants/matching.md
      - grants/your-files.md
      - grants/your-columns.md
  - For data engineers:
      - engineer/monthly.md
      - engineer/backfill.md
      - engineer/workspace.md
      - engineer/sources.md
      - engineer/quality.md
      - engineer/sharing.md
      - engineer/lookups.md
      - engineer/from-nccs.md
  - Explanation:
      - explanation/pipeline.md
      - explanation/estimated-subsector.md
      - explanation/accuracy.md
      - explanation/performance.md
      - explanation/architecture.md
  - Reference:
      - reference/api.md
      - reference/commands.md
      - reference/names.md
      - reference/columns.md
      - reference/gates.md
      - reference/source-files.md
      - reference/check-rules.md
      - reference/other-lists.md
      - lookups/README.md
  - Project:
      - contributing.md
      - CHANGELOG.md
