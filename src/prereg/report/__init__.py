"""Every view of an audit: JSON, the terminal, Markdown documents, figures and the HTML report.

Guarantees: a view decides nothing, and only shows what `prereg.audit` decided. Users' text stays text in
every format. Nothing here prints or writes a file.

Reading order:

1. `summary` turns a lineage's audit into plain data, which is also what `--json` prints.
2. `wording` turns that data into the plain phrases that all views share, and `escaping` makes them safe.
3. `terminal`, `documents`, `figures` and `html` are the views. `formats` names those that can be saved.
4. `audits` holds the summaries that the API returns, which can show themselves in a notebook.
"""
