"""How well predictions match true returns.

A `Tap` reads demons out of the horde, `true_returns` says what their questions were worth, and a `Score`
compares the two. `Watch` and `Scorer` score what the behavior did; a `Trial` follows a demon's own policy.
"""
