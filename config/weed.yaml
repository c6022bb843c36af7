# Weed and refine: random questions compete for a place in a pool of fixed size.
# Try it: robotd run config/weed.yaml --sim --fast --seconds 1200 --state-dir state
# Then see what they have become: robotd ask config/weed.yaml skills --state-dir state

robot: {model: create2}

signals:
  ahead: max(ir_center_left, ir_center_right)
  on_left: max(ir_left, ir_front_left)
  on_right: max(ir_right, ir_front_right)
  speed: (wheel_left + wheel_right) / 2
  turn: (wheel_right - wheel_left) / 2
  count: prev(count) + 1
  static: (sin(count) * 43758.5) % 1    # as good as white noise

demons:
  bump_soon: {beta: 0.02, z: bump}      # declared, and so never weeded
  pool:                         # 6 random targets under each of 4 random options
    pi:
      random: 4
      of: &signals              # the last three hold nothing to learn in this room
        ahead: [0, 1500]
        on_left: [0, 1500]
        on_right: [0, 1500]
        bump: [0, 1]
        speed: [-100, 200]
        turn: [-120, 120]
        static: [0, 1]
        cliff: [0, 1]
        wheel_drop: [0, 1]
    z: {random: 6, of: *signals}
    weed: true
  skills:                       # each learns to raise a random target
    pi: greedy
    horizon_s: 0.5
    z: {random: 12, seed: 1, of: *signals}
    weed: true
