# A Create 2 that carries an Arduino with three sonars and an accelerometer. sonar_board.ino is its sketch.
# Try it without either:  robotd run examples/sonar_board/config.yaml --sim
# Check the wiring:       robotd doctor examples/sonar_board/config.yaml

robot: {model: create2, port: /dev/robotd-base}

devices:
  arduino:
    port: /dev/ttyACM0
    lines:
      - "A,{accel_x},{accel_y},{accel_z}"     # these three names make it the robot's accelerometer
      - "L,{sonar_left}"
      - "F,{sonar_front}"
      - "R,{sonar_right}"
    signals:
      accel_x: &counts {scale: 0.0001220703125, unit: g}    # 1/8192
      accel_y: *counts
      accel_z: *counts
      sonar_left: &sonar {unit: mm, range: [0, 1000]}
      sonar_front: *sonar
      sonar_right: *sonar

demons:                                       # the default features tile the sonars too
  room_ahead: {horizon_s: 0.5, z: "min(sonar_front, 1000)"}
  jolt_soon: {horizon_s: 0.5, z: accel_norm}
  bump_if_forward: {pi: forward, beta: 1 if bump else 0.005, z: bump}
