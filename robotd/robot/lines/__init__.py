"""Boards and bases that speak in lines of text."""
