"""What is registered: from the plan that a researcher writes to the plan that the ledger stores.

Guarantees: a plan that comes out of `registration.prepare` has every shorthand spelled out and every file
pinned, and has passed the pre-launch checks. Any other is refused with its lines, and no record is written.

Reading order:

1. `format` is what is stored. It is all that `audit` may import.
2. `registration` takes a plan file through the steps below, in order.
3. `planfile` reads the file, and `resolver` turns it into the stored form.
4. `checks` asks whether running the plan would answer anything.
5. `plan_pins` pins the plan's files, by the rules in `pins`.
6. `phases` defines what a `uses` phase is, and `json_schema` describes plan files to editors.
"""
