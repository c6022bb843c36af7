# Constant-action policies: what would I sense in half a second, if I kept doing one thing?
# Any action's name is a policy, so one declaration makes 5 x 4 demons.
#
#   robotd evaluate config/constant.yaml --seconds 1800

robot:
  model: create2
  imu: {model: bno08x-rvc}

signals:
  # IR readings rise steeply near a wall. Their logarithms give the tiles even steps of distance.
  ahead: log(max(ir_center_left, ir_center_right, 15))
  speed: (wheel_left + wheel_right) / 2
  leftward: log(max(ir_left, ir_front_left, 15)) - log(max(ir_right, ir_front_right, 15))

demons:
  if_i_keep:
    pi: [stop, forward, back, left, right]
    beta: 0.02
    z: [ahead, leftward, bump, speed]
