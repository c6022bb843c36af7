# A curious robot. Its only motive is its demons' learning progress: it lingers where they are learning more
# than usual, and otherwise moves on. Two automata, rewarded by that progress, choose how to do each.
# Try it: robotd run config/curious.yaml --sim --fast --seconds 600

robot: {model: create2}
sim: {world: noisy-playroom}

signals:
  ahead: max(ir_center_left, ir_center_right)
  on_left: max(ir_left, ir_front_left)
  on_right: max(ir_right, ir_front_right)
  speed: (wheel_left + wheel_right) / 2
  turn: (wheel_right - wheel_left) / 2
  loudness: average(dirt, 0.3)  # the dirt sensor is a microphone of sorts
  held: duration(last_action == prev(last_action))
  delight: sqrt(curiosity)      # so that one great moment does not outweigh many good ones
  keen: average(delight, 0.5) > average(delight, 120)

features:
  - {tiles: {sqrt(on_left): [0, 40], sqrt(ahead): [0, 40], sqrt(on_right): [0, 40]}, tilings: 8, bins: 5}
  - {tiles: {sqrt(ahead): [0, 40], speed: [-100, 200], bump: [0, 1]}, tilings: 8, bins: [8, 3, 2]}
  - {tiles: {loudness: [0, 160], turn: [-120, 120], held: [0, 0.8]}, tilings: 8, bins: [4, 3, 6]}

policies:
  curious:
    - {if: keen, do: play}
    - {do: travel}
  bounce:                       # run into things
    - {if: bump, do: {left: 0.8, back: 0.2}}
    - {do: forward}
  follow_wall:
    - {if: bump or ahead > 150, do: left}
    - {if: 20 < on_right < 200, do: {right: 0.5, forward: 0.5}}
    - {do: forward}
  shake:                        # to and fro, which sounds the rattle
    - {if: (last_action == left) == (held < 0.45), do: left}
    - {do: right}
  listen:                       # look for a sound, and stay by it
    - {if: loudness > 60, do: stop}
    - {do: bounce}

learners:
  play:
    kind: automaton
    over: [stop, left, right, shake, bounce]
    reward: delight
    hold_s: 2
    rate: 0.1
    penalty: 0.01               # progress moves on, so no choice may become final
    explore: 0.3
  travel:
    kind: automaton
    over: [bounce, follow_wall, listen, shake]
    reward: delight
    hold_s: 4
    rate: 0.1
    penalty: 0.01
    explore: 0.3

behavior: {policy: curious}

learning: {rate: 0.01}          # progress shows only in weights that move over several visits

demons:
  after:                        # what would the next third of a second bring?
    pi: [forward, left, shake]
    beta: 0.03
    z: [ahead, on_left, on_right, bump, speed, dirt]
