"""The YAML schema and its errors."""
