"""The command line: options and their checks, with the work left to other packages."""
