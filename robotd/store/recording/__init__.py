"""Recordings on disk: their records, their reader and their writer."""
