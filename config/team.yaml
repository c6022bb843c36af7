# A team of search units learns to spin while exactly one of two lamps is lit, and else to wait.
# That is XOR, which no single unit can learn. All units hear the same reinforcement, and nothing more.

signals:
  decisions: prev(decisions) + (ticks_to_decision == 0)
  red: decisions % 2            # two imagined lamps that blink at different rates
  green: decisions % 6 < 3
  right_move: (last_action == left) == (prev(red) != prev(green))

features:                       # tiled apart, so that no feature shows both lamps
  - {tiles: {red: [0, 1]}, tilings: 1, bins: 2}
  - {tiles: {green: [0, 1]}, tilings: 1, bins: 2}

learners:
  crew:
    kind: team
    over: [left, stop]
    hidden: 8
    reward: right_move

behavior: {policy: crew}

demons:
  right_soon: {beta: 0.1, z: right_move}
