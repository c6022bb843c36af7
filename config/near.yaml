# "Near something": can I get any IR sensor to give a sustained high reading, without moving very much?
# The robot only wanders. The demon learns both how to do it and how likely that is to work, off-policy.
#
#   robotd evaluate config/near.yaml --seconds 3600

robot: {model: create2}

# No action stands still. Under this β waiting is free, so a greedy policy that may wait can wait for ever.
actions:
  forward: [200, 200]
  left: [-120, 120]
  right: [120, -120]

signals:
  ir_max: max(ir_left, ir_front_left, ir_center_left, ir_center_right, ir_front_right, ir_right)
  near_for: duration(ir_max > 400)
  near: near_for >= 0.5         # the talk's detector d(s)
  moving: abs(wheel_left) + abs(wheel_right) > 20
  # IR readings rise steeply near a wall. Their logarithms give the tiles even steps of distance.
  to_left: log(max(ir_left, ir_front_left, 15))
  ahead: log(max(ir_center_left, ir_center_right, 15))
  to_right: log(max(ir_front_right, ir_right, 15))

features:                       # finer than the default ones, on which the greedy policy is unreliable
  - {tiles: {to_left: [2.7, 7.3], ahead: [2.7, 7.3], to_right: [2.7, 7.3]}, bins: 4}
  - {tiles: {"log(max(ir_max, 15))": [2.7, 7.3], near_for: [0, 0.5]}}

policies:
  wander: {forward: 0.4, left: 0.3, right: 0.3}

behavior: {policy: wander, repeat: 0.8}

demons:
  near_something:
    pi: greedy
    beta: near + 0.01 * moving
    z: near
