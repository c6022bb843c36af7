# robotd's extension of the Create 2 protocol, for bases that run their own firmware.
extends: create2
frame_ms: 10
max_frame_bytes: 115      # all that 115200 baud carries in 10 ms
command_timeout_ms: 150
speed_step_mm_s: 0
sleeps: false
usual_packets: [raw_accel_x, raw_accel_y, raw_accel_z,
                ir_left, ir_front_left, ir_center_left, ir_center_right, ir_front_right, ir_right, wall,
                motor_current_left, motor_current_right, current, stasis, ir_character,
                cliff_left_signal, cliff_front_left_signal, cliff_front_right_signal, cliff_right_signal]

packets:                  # x forward, y left, z up; gravity included, so z reads +1000 at rest
  raw_accel_x: {id: 59, type: s16, unit: mg, range: [-300, 300]}
  raw_accel_y: {id: 60, type: s16, unit: mg, range: [-300, 300]}
  raw_accel_z: {id: 61, type: s16, unit: mg, range: [700, 1300]}
