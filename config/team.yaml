# A team of search units learns to drive while exactly one of two lamps is lit, and else to wait.
# That is XOR, which no single unit can learn. All units hear the same reinforcement, and nothing more.

signals:
  ticks: prev(ticks) + 1
  red: ticks % 200 < 100        # two lamps that blink at different rates
  green: ticks % 620 < 310
  right_move: (last_action == forward) == (prev(red) != prev(green))

features:                       # tiled apart, so that no feature shows both lamps
  - {tiles: {red: [0, 1]}, tilings: 1, bins: 2}
  - {tiles: {green: [0, 1]}, tilings: 1, bins: 2}

policies:
  unstick:
    - {if: bump, do: left}
    - {do: crew}

learners:
  crew:
    kind: team
    over: [forward, stop]
    hidden: 8
    reward: right_move

behavior: {policy: unstick}

demons:
  right_soon: {beta: 0.1, z: right_move}
