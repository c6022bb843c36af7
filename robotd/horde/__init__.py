"""Banks of GQ(λ) demons: arrays in, arrays out, nothing about robots."""
