"""What is registered: the plan, its pins and checks, and the DuckDB database."""
