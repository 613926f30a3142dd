"""Documents in Markdown, LaTeX, CSV and JSON.

`markdown`, `latex` and `spreadsheet` escape text for their formats. `ledger_page` makes PREREG.md, `paper`
the deviations table, `model_card` a section of a model card, and `forms` with `answers` registries' forms.
`results` makes a paper's tables from `result_tables` and `latex_tables`, and `prose` quotes a plan's prose.
`json_report` is the report for programs.
"""
