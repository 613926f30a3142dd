"""Paid calls to Claude, written down in a journal so that none is paid for twice, even after a crash.

A fault of one row makes that row missing. Any other fault stops the phase, and is never a missing value.

Read `phase` first, which is the base class of `judge` and `rewrite`, and then `journal`. Only the rest import
the SDK: `client` gets a journal answered, through `batches` or `direct`, and `replies` reads what comes back.
"""
