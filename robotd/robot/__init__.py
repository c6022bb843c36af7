"""The link to the base, what its sensors mean, and the safety layer."""
