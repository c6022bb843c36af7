"""A regular package, so that it outranks the stray `tests` package that pycreate2 installs."""
