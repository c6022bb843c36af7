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

policies:
  wander: {forward: 0.4, left: 0.3, right: 0.3}

behavior: {policy: wander, repeat: 0.8}

demons:
  near_something:
    pi: greedy
    beta: near + 0.01 * moving
    z: near
