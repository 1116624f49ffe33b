"""Many models at once: triage, comparison, the result cache and the executor."""
