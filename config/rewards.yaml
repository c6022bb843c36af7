# Make everything a reward. Each condition under `goal` gets a demon of its own, which learns two things:
# an option that seeks the condition, and, as its prediction, a detector of being able to reach it soon.
# Use a member by its name, as a policy or in an expression: reach[goal=bump_left].
#
#   robotd evaluate config/rewards.yaml --seconds 1800

robot:
  model: create2
  imu: {model: bno08x-rvc}

signals:
  ir_max: max(ir_left, ir_front_left, ir_center_left, ir_center_right, ir_front_right, ir_right)
  # IR readings rise steeply near a wall. Their logarithms give the tiles even steps of distance.
  to_left: log(max(ir_left, ir_front_left, 15))
  ahead: log(max(ir_center_left, ir_center_right, 15))
  to_right: log(max(ir_front_right, ir_right, 15))
  speed: (wheel_left + wheel_right) / 2
  wall_on_left: ir_left > 300
  wall_on_right: ir_right > 300
  facing_wall: min(ir_center_left, ir_center_right) > 300
  in_the_open: ir_max < 25
  fast: speed > 150

features:
  - {tiles: {to_left: [2.7, 7.3], ahead: [2.7, 7.3], to_right: [2.7, 7.3]}, bins: 6}
  - {tiles: {speed: [-100, 200], bump: [0, 1]}, bins: [4, 2], tilings: 4}

policies:
  wander: {stop: 0.05, forward: 0.65, back: 0.05, left: 0.125, right: 0.125}
  roam:                         # wanders, and turns away from what it has hit
    - {if: bump, do: {back: 0.5, left: 0.5}}
    - {if: since(bump) < 1, do: left}
    - {do: wander}

behavior: {policy: roam, repeat: 0.7, explore: 0.05}

demons:
  reach:
    pi: greedy
    goal: [bump_left, bump_right, wall_on_left, wall_on_right, facing_wall, in_the_open, fast]
    beta: 0.01                  # "soon" is about a second
