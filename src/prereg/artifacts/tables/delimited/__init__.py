"""Delimited text as people really save it. Each module settles one doubt before DuckDB reads the file.

`text` has what they share. `line_endings` looks at the lines, `headers` and `frame_headers` find the names,
`quotes` tells CSV's quotes from a reply's own, and `total_rows` refuses a spreadsheet's sum.
`quote_scans` spares most files the slow reading in `quotes`.
"""
