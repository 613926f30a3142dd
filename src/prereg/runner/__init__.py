"""Orders cells, enforces gates, executes and resumes."""
