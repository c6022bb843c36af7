"""Reads tables of readings, such as CSV logs, as people really save them."""
