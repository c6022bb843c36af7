"""Runs an agent over recordings or a table, to export, verify or clip them."""
