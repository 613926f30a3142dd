- id: prereg-verify
  name: prereg verify
  description: Refuse a commit in which the ledger or an artifact is not what was recorded.
  entry: prereg verify
  language: python
  pass_filenames: false
  always_run: true # or a commit that only deletes records would match no file
  stages: [pre-commit, pre-merge-commit]
  minimum_pre_commit_version: 3.2.0
- id: prereg-audit-strict
  name: prereg audit --strict
  description: Refuse a push while the ledger holds a flagged deviation.
  entry: prereg audit --strict --no-diagnostics
  language: python
  pass_filenames: false
  always_run: true
  stages: [pre-push]
  minimum_pre_commit_version: 3.2.0
