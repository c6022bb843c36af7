# A stock Create 2 or Roomba 500/600+, with no accelerometer: it wanders, and learns from its bumpers and IR.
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
