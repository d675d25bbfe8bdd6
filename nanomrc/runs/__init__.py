"""A run's folder: its record, log, state and checkpoints, and how it stops and resumes."""
