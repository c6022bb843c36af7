# Take a hand-coded option, and learn about its outcomes: what would come of following the wall from here?
# The option is π and β below. Each demon asks for one part of its outcome.
#
#   robotd evaluate config/wall.yaml --seconds 1800

robot: {model: create2}

sim: {world: pen}

actions:
  forward: [200, 200]
  left: [-120, 120]
  right: [120, -120]
  veer_left: [120, 200]
  veer_right: [200, 120]

signals:
  speed: (wheel_left + wheel_right) / 2
  corner: bump or max(ir_center_left, ir_center_right) > 300
  lost: duration(ir_right < 25) > 0.5
  ends: 1 if corner or lost else 0.005

policies:
  follow_wall:                  # keeps it on the right, about 80 mm away
    - {if: corner or ir_front_right > 150, do: left}
    - {if: ir_right > 180 or ir_front_right > 60, do: veer_left}
    - {if: ir_right < 100, do: veer_right}
    - {do: forward}
  patrol:                       # follows a wall while it has one, and otherwise looks for one
    - {if: lost and not corner, do: forward}
    - {do: follow_wall}

behavior: {policy: patrol, explore: 0.15}

demons:
  wall_ends_in:                 # the chance of reaching a corner, and of losing the wall
    pi: follow_wall
    beta: ends
    z: [corner, lost]
  wall_metres:                  # how far it would take me
    pi: follow_wall
    beta: ends
    r: speed * 0.01 / 1000
  wall_seconds:
    pi: follow_wall
    beta: ends
    r: 0.01
