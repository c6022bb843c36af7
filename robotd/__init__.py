"""A robot that learns many predictions about its world as it drives."""

__version__ = "0.1.0"
