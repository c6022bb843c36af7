# A curious robot. It makes each of its senses a reward, and learns an option for each. It stays where its
# demons are learning more than usual, and practises the option that teaches them most.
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
  # Each is 0.5 while the demons learn as fast as they have of late.
  keen: curiosity / (curiosity + average(curiosity, 300) + 1e-9)
  keener: curiosity / (curiosity + average(curiosity, 5) + 1e-9)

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
  skills:                       # how do I get the most of each signal? The dirt sensor hears the rattle.
    pi: greedy
    horizon_s: 2.5
    weed: true
    z:
      random: 9
      singly: true
      of: {ahead: [2.7, 7.3], on_left: [2.7, 7.3], on_right: [2.7, 7.3], bump: [0, 1], speed: [-100, 200],
           current: [-1500, -130], dirt: [0, 255], virtual_wall: [0, 1], cliff_left_signal: [0, 4095]}

learners:
  play: {kind: bandit, over: [forward, back, left, right], reward: keen, hold_s: 0.5, explore: 0.5}
  practise: {kind: bandit, over: [skills], reward: keener, hold_s: 4}
  travel: {kind: bandit, over: [skills], reward: speed, hold_s: 2, rate: 0.03}

policies:
  curious:
    - {if: duration(bump) > 0.4, do: wander}
    - {if: "average(keen, 1) > 0.72", do: play}
    - {if: duration(true) % 300 > 255, do: practise}
    - {if: duration(true) % 60 < 15, do: wander}    # a skill that travels keeps to the walls
    - {do: travel}

behavior: {policy: curious, explore: 0.02}
