"""An append-only pre-registration ledger with a gated runner. The functions are in `prereg.api`."""

__version__ = "0.1.0"
