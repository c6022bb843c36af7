"""Chooses actions, and says exactly how likely each was."""
