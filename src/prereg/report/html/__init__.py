"""The reviewer's report, and what a notebook shows. A page holds no script, and fetches nothing.

`chapters` and `timeline` gather what the report says, and `pages` fills the Jinja templates in `templates/`.
`origin` makes the study's address fit to be shown.
"""
