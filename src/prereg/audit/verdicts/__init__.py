"""From a plan and a choice of outputs to estimates and verdicts."""
