"""True returns, and how well predictions match them."""
