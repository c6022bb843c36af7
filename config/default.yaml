# What `robotd run --sim` runs when given no config: a Create 2 with an accelerometer wanders, and learns
# to see its bumps coming.

robot:
  model: create2
  imu: {model: bno08x-rvc}

actions:                        # left and right wheel, mm/s
  stop: [0, 0]
  forward: [200, 200]
  back: [-100, -100]
  left: [-120, 120]
  right: [120, -120]

signals:
  ir_max: max(ir_left, ir_front_left, ir_center_left, ir_center_right, ir_front_right, ir_right)
  speed: (wheel_left + wheel_right) / 2

features:
  - {tiles: {ir_left: [0, 1500], ir_front_left: [0, 1500]}, tilings: 8, bins: 6}
  - {tiles: {ir_center_left: [0, 1500], ir_center_right: [0, 1500]}, tilings: 8, bins: 6}
  - {tiles: {ir_front_right: [0, 1500], ir_right: [0, 1500]}, tilings: 8, bins: 6}
  - {tiles: {ir_max: [0, 1500], speed: [-100, 200], bump: [0, 1]}, tilings: 8, bins: [8, 4, 2]}

policies:
  wander: {stop: 0.05, forward: 0.5, back: 0.15, left: 0.15, right: 0.15}

behavior:
  policy: wander
  decide_every: 10
  repeat: 0.8

demons:
  bump_soon:                    # the jolt to expect over about 0.1, 0.5 and 5 s
    pi: behavior
    beta: [0.1, 0.02, 0.002]
    z: accel_norm
  ir_soon:                      # how near things will be in half a second
    pi: behavior
    beta: 0.02
    z: ir_max
  bump_if_forward:              # off-policy: would driving straight on end in a bump within a second or so?
    pi: forward
    beta: 1 if bump else 0.01
    z: bump
  ir_if:                        # off-policy: what would a turn bring into view?
    pi: [left, right]
    beta: 0.02
    z: ir_max
