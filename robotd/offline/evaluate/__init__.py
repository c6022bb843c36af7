"""`robotd evaluate`: checks any demon by doing what it asks about."""
