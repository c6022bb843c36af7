# A curious robot. It roams until its demons are learning more than usual, and then stays and plays.
# It learns to get about and to make a sound, and chooses what to do by its demons' learning progress.
# Try it: robotd run config/curious.yaml --sim --fast --seconds 600

robot: {model: create2}
sim: {world: flat}

signals:
  ahead: log(max(ir_center_left, ir_center_right, 15))
  on_left: log(max(ir_left, ir_front_left, 15))
  on_right: log(max(ir_right, ir_front_right, 15))
  speed: (wheel_left + wheel_right) / 2
  turn: (wheel_right - wheel_left) / 2
  held: duration(last_action == prev(last_action))
  keen: average(sqrt(curiosity), 1) > 1.3 * average(sqrt(curiosity), 120)

features:
  - {tiles: {on_left: [2.7, 7.3], ahead: [2.7, 7.3], on_right: [2.7, 7.3]}, tilings: 4, bins: 3}
  - {tiles: {ahead: [2.7, 7.3], bump: [0, 1]}, tilings: 4, bins: [6, 2]}
  - {tiles: {speed: [-100, 200], current: [-1500, -130]}, tilings: 4, bins: [3, 4]}
  - {tiles: {turn: [-110, 110], "average(turn, 0.4)": [-110, 110], held: [0, 0.8]}, bins: [3, 4, 4]}
  - {tiles: {virtual_wall: [0, 1], "average(virtual_wall, 0.5)": [0, 1]}, tilings: 4, bins: [2, 3]}
  - tiles:                      # is the floor pale here?
      cliff_left_signal > 1400: [0, 1]
      cliff_front_left_signal > 1400: [0, 1]
      cliff_front_right_signal > 1400: [0, 1]
      cliff_right_signal > 1400: [0, 1]
    tilings: 4
    bins: 2

demons:
  after:                        # what would half a second of this bring?
    pi: [forward, left, right]
    horizon_s: 0.5
    z: {each: [ahead, on_left, on_right, bump, speed, current, dirt, virtual_wall, "cliff_*_signal"]}
  make:                         # two options: how do I get the most of each?
    pi: greedy
    horizon_s: 2
    z: [speed, dirt]            # the dirt sensor hears the rattle

options:                        # each action, for about half a second
  go: {pi: forward, beta: 0.02}
  reverse: {pi: back, beta: 0.02}
  turn_left: {pi: left, beta: 0.02}
  turn_right: {pi: right, beta: 0.02}

learners:
  play:
    kind: automaton
    over: [go, reverse, turn_left, turn_right, make]
    reward: sqrt(curiosity)     # so that one great moment does not outweigh many good ones
    hold_s: 3
    rate: 0.1
    penalty: 0.002              # progress moves on, so no choice may become final
    explore: 0.2
  roam: {kind: automaton, over: [wander, "make[z=speed]"], reward: sqrt(curiosity), hold_s: 2, explore: 0.5}

policies:
  curious:
    - {if: duration(bump) > 0.5, do: wander}
    - {if: keen, do: play}
    - {do: roam}

behavior: {policy: curious, explore: 0.02}
