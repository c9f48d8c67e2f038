"""From settings and data to a record: a run's identity, its execution and its files."""
