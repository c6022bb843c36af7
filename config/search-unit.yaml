# One associative search unit learns when to fire, which turns the robot, and when to let it drive on.
# Its reinforcement is +1 or -1, and comes half a second after the choice that earned it.

signals:
  ir_max: max(ir_left, ir_front_left, ir_center_left, ir_center_right, ir_front_right, ir_right)
  going_well: (wheel_left + wheel_right > 200) == (ir_max < 150)    # moving on just when the way is clear

policies:
  unstick:
    - {if: bump, do: left}
    - {do: unit}

learners:
  unit:
    kind: search-unit
    over: [forward, left]
    reward: prev(1 if going_well else -1, 50)     # a critic that takes 50 ticks to make up its mind
    delay_s: 0.5
    hold_s: 0.3

behavior: {policy: unstick}

demons:
  bump_soon: {beta: 0.02, z: bump}
