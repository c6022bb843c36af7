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
  speed: (wheel_left + wheel_right) / 2
  wall_on_left: ir_left > 300
  wall_on_right: ir_right > 300
  facing_wall: min(ir_center_left, ir_center_right) > 300
  in_the_open: ir_max < 25
  fast: speed > 150

demons:
  reach:
    pi: greedy
    goal: [bump_left, bump_right, wall_on_left, wall_on_right, facing_wall, in_the_open, fast]
    beta: 0.01                  # "soon" is about a second
