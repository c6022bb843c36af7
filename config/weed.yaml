# Weed and refine: random questions compete for a place in a pool of fixed size.
# Try it: robotd run config/weed.yaml --sim --fast --seconds 1200 --state-dir state
# Then see what they have become: robotd ask config/weed.yaml pool --state-dir state

robot: {model: create2}

signals:
  ahead: max(ir_center_left, ir_center_right)
  on_left: max(ir_left, ir_front_left)
  on_right: max(ir_right, ir_front_right)
  speed: (wheel_left + wheel_right) / 2
  turn: (wheel_right - wheel_left) / 2
  count: prev(count) + 1
  static: (sin(count) * 43758.5) % 1    # as good as white noise

policies:
  wander:
    - {if: bump, do: {left: 0.4, right: 0.3, back: 0.3}}
    - {do: {forward: 0.6, left: 0.15, right: 0.15, back: 0.05, stop: 0.05}}

behavior: {policy: wander, repeat: 0.8}

weeding:
  round_s: 200                  # the evidence for each verdict
  keep_above: 0.4               # the share of its returns' variance that a demon must explain

demons:
  bump_soon: {beta: 0.02, z: bump}      # declared, and so never weeded
  pool:
    beta: [0.1, 0.05, 0.02]
    z:
      random: 50
      of:                       # the last three hold nothing to learn in this room
        ahead: [0, 1500]
        on_left: [0, 1500]
        on_right: [0, 1500]
        bump: [0, 1]
        speed: [-100, 200]
        turn: [-120, 120]
        static: [0, 1]
        cliff: [0, 1]
        wheel_drop: [0, 1]
    weed: true
