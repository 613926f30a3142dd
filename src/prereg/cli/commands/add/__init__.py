"""The commands under `prereg add`, each of which appends an entry to the ledger."""
