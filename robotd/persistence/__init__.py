"""Checkpointing, recording and reloading a running core."""
