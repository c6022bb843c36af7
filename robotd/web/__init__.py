"""The live dashboard and the report."""
