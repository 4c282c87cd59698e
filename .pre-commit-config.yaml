# The hooks run the tools in .venv, which `make install` sets up, so they agree with `make lint`.
repos:
  - repo: local
    hooks:
      - id: ruff-check
        name: ruff check
        entry: .venv/bin/ruff check --fix --force-exclude
        language: system
        types: [python]
      - id: ruff-format
        name: ruff format
        entry: .venv/bin/ruff format --force-exclude
        language: system
        types: [python]
      - id: lint
        name: ruff, mypy and import-linter on everything
        entry: make lint
        language: system
        pass_filenames: false
        always_run: true
        stages: [pre-push]

default_install_hook_types: [pre-commit, pre-push]
