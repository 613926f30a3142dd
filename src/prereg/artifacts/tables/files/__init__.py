"""A table's file, whatever its format.

Read `stages` first: it defines what is passed from each stage of reading to the next. `names` says what a
suffix means, `folders` lists a table's parts, and `compression`, `lines` and `json_text` handle its bytes.
`patterns` and `members` are for a table that is many files. `sheet_surveys` looks into a workbook before it
is loaded.
"""
