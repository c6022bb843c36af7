# A stock Create 2 or Roomba 500/600+, with no accelerometer: it learns from its bumpers and IR.
# On a real port the robot stands still until you run `robotd resume`.

robot:
  model: create2
  port: /dev/ttyUSB0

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
  # IR readings rise steeply near a wall. Their logarithms give the tiles even steps of distance.
  ahead: log(max(ir_center_left, ir_center_right, 15))
  askew: log(max(ir_front_left, ir_front_right, 15))
  beside: log(max(ir_left, ir_right, 15))

features:                       # all that the demons see
  - {tiles: {ahead: [2.7, 7.3]}, bins: 5}
  - {tiles: {askew: [2.7, 7.3]}, bins: 5}
  - {tiles: {beside: [2.7, 7.3]}, bins: 3, tilings: 4}
  - {tiles: {speed: [-100, 200], bump: [0, 1]}, bins: [4, 2]}
  - {tiles: {since_bump: [0, 2]}, bins: 5}

policies:
  wander: {stop: 0.05, forward: 0.65, back: 0.05, left: 0.125, right: 0.125}
  roam:                         # wanders, and turns away from what it has hit and from ledges
    - {if: 0 < duration(bump) < 0.3, do: back}
    - {if: since_bump < 1 or since(cliff) < 2, do: left}
    - {do: wander}

behavior:
  policy: roam
  repeat: 0.7                   # the chance that a decision keeps the current action
  explore: 0.05                 # the chance of a random action, so that every demon gets to learn

demons:
  bump_soon:                    # the chance that the bumper is pressed in about 0.1, 0.5 and 5 s
    beta: [0.1, 0.02, 0.002]
    z: bump
  ir_soon:                      # how near things will be in half a second
    beta: 0.02
    z: ir_max
  bump_if_forward:              # off-policy: would driving straight on end in a bump within a second or so?
    pi: forward
    beta: 1 if bump else 0.01
    z: bump
