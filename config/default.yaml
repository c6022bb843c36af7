# What `robotd run --sim` runs when given no config: a Create 2 with an accelerometer bounces around a pen.
# It knows nothing at first. Watch `explained` rise in the status lines: 100% would be a perfect prediction.

robot:
  model: create2
  imu: {model: bno08x-rvc}

sim: {world: pen}

actions:                        # left and right wheel, mm/s
  stop: [0, 0]
  forward: [200, 200]
  back: [-100, -100]
  left: [-120, 120]
  right: [120, -120]

signals:
  ir_max: max(ir_left, ir_front_left, ir_center_left, ir_center_right, ir_front_right, ir_right)
  speed: (wheel_left + wheel_right) / 2
  since_bump: since(bump)       # seconds

policies:
  bounce:                       # the first rule that holds decides
    - {if: 0 < duration(bump) < 0.3, do: back}
    - {if: since_bump < 1.5 or since(cliff) < 2, do: left}
    - {do: forward}

behavior:
  policy: bounce
  decide_every: 10              # ticks for which an action is held
  explore: 0.05                 # the chance of a random action, so that every demon gets to learn

demons:
  speed_soon:                   # how fast will I be going in about 0.1 and 0.5 s?
    beta: [0.1, 0.02]
    z: speed
  ir_soon:                      # how near will things be in half a second?
    beta: 0.02
    z: ir_max
  bump_soon:                    # the jolt to expect in about 0.1, 0.5 and 5 s; the last is slow to learn
    beta: [0.1, 0.02, 0.002]
    z: accel_norm
  bump_if_forward:              # off-policy: would driving straight on end in a bump within a second or so?
    pi: forward
    beta: 1 if bump else 0.01
    z: bump
  ir_if:                        # off-policy: what would a turn bring into view?
    pi: [left, right]
    beta: 0.02
    z: ir_max

watch: [speed_soon, ir_soon, "bump_soon[beta=0.1]", bump_if_forward]
