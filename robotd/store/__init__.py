"""What outlives a run: recordings, checkpoints and table logs."""
