"""What `robotd check` and `robotd ask` tell about a config without running it."""
