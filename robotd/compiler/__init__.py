"""Turns a config into a blueprint: plain data from which an agent is built."""
