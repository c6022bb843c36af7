"""Learning progress as a reward, and the weeding of useless demons."""
