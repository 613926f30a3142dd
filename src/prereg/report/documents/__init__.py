"""Documents in Markdown, LaTeX and CSV.

`markdown`, `latex` and `spreadsheet` escape text for their formats. `ledger_page` makes PREREG.md, `paper`
the deviations table, `model_card` a section of a model card, and `forms` with `answers` registries' forms.
"""
