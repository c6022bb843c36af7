"""What saved weights know: answers for given states, and maps of them."""
