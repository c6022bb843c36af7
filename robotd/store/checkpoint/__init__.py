"""Checkpoints on disk: one file, which file a demon starts from, their folder, and their writer."""
