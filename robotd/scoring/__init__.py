"""How well predictions match true returns.

A `Tap` reads demons out of the horde, `true_returns` says what their questions were worth, and a `Score`
compares the two. `Scorer` does so for a whole run, and a `Trial` follows a demon's own policy. The
`Scoreboard` keeps a recent score for every demon as the agent runs.
"""
