# A Waveshare UGV Rover with the ROS firmware (ugv_base_ros) and no arm.
protocol: lines
baud: 115200
start:
  - '{"T":143,"cmd":0}'         # no echo
  - '{"T":142,"cmd":20}'        # a report every 20 ms
  - '{"T":131,"cmd":1}'         # reports on
  - '{"T":136,"cmd":200}'       # stop 200 ms after the last speed
every_ms: 20
command_timeout_ms: 200
lines:
  - when: {T: 1001}
    json: {L: wheel_left, R: wheel_right, odl: encoder_left, odr: encoder_right, v: voltage,
           ax: accel_x, ay: accel_y, az: accel_z, gx: gyro_x, gy: gyro_y, gz: gyro_z,
           mx: compass_x, my: compass_y, mz: compass_z}
signals:
  wheel_left: {unit: m/s}
  wheel_right: {unit: m/s}
  voltage: {scale: 0.01, unit: V, range: [9000, 12600]}
  # 8192 counts are 1 g. Owners report that the IMU can freeze.
  accel_x: &accel {scale: 0.0001220703125, unit: g, frozen_s: 2}
  accel_y: *accel
  accel_z: *accel
  gyro_x: &counts {unit: counts, feature: false, frozen_s: 10}
  gyro_y: *counts
  gyro_z: *counts
  compass_x: *counts
  compass_y: *counts
  compass_z: *counts
drive: '{"T":1,"L":{left},"R":{right}}'
speed_scale: 0.001              # m/s
speed_decimals: 3
mm_per_count: 10
wheel_base_mm: 172
body_radius_mm: 170
low_battery_mv: 9900            # three lithium cells
lacks: [bump, cliff, wheel_drop]
