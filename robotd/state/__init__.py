"""Agent state: signals computed from readings, and their features."""
