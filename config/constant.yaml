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
  askew: log(max(ir_front_left, ir_front_right, 15))
  beside: log(max(ir_left, ir_right, 15))
  speed: (wheel_left + wheel_right) / 2
  leftward: log(max(ir_left, ir_front_left, 15)) - log(max(ir_right, ir_front_right, 15))

features:
  - {tiles: {ahead: [2.7, 7.3], leftward: [-4.6, 4.6]}, bins: 5}
  - {tiles: {askew: [2.7, 7.3], beside: [2.7, 7.3]}, bins: 4}
  - {tiles: {speed: [-100, 200], bump: [0, 1]}, bins: [4, 2]}

policies:
  wander: {stop: 0.05, forward: 0.65, back: 0.05, left: 0.125, right: 0.125}
  roam:                         # wanders, and turns away from what it has hit
    - {if: bump, do: {back: 0.5, left: 0.5}}
    - {if: since(bump) < 1, do: left}
    - {do: wander}

behavior: {policy: roam, repeat: 0.7, explore: 0.05}

demons:
  if_i_keep:
    pi: [stop, forward, back, left, right]
    beta: 0.02
    z: [ahead, leftward, bump, speed]
