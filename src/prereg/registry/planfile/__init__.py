"""The plan file: what a researcher may write, and how it is read.

Guarantees: a file is read in one way only, or is refused with its line, the cause and the next step.
The schema, and not YAML, decides what is a number and what is text.

Reading order:

1. `schema`, `estimate_schema` and `figure_schema` list the keys. `schema_errors` words their faults.
2. `document` holds a file's data, and collects problems by line.
3. `yaml_reader` parses the file, with `yaml_lint` to catch what YAML would misread. `markdown` parts
   the front matter from the prose.
4. `yaml_writer` goes the other way, for drafts.

To add a key, give it a field in `schema` and one in `format`, and carry it across in `resolver`.
"""
