# iRobot Create 2, and the Roomba 500, 600 and later series that have a mini-DIN port.
extends: open-interface
baud: 115200
frame_ms: 15
max_frame_bytes: 70       # longer frames fit the baud rate, but a Roomba 550 damaged one in ten of them
wheel_base_mm: 235
body_radius_mm: 174
mm_per_count: 0.44456     # a 72 mm wheel, 508.8 counts a turn
speed_step_mm_s: 28.5
sleeps: true
start_button: button_clean
usual_packets: [ir_left, ir_front_left, ir_center_left, ir_center_right, ir_front_right, ir_right, wall,
                motor_current_left, motor_current_right, current, stasis, ir_character]

opcodes:
  power: {code: 133, hazard: true}
  max: {code: 136, hazard: true}
  drive_pwm: {code: 146, data: 4, hazard: true}
  scheduling_leds: {code: 162, data: 2}
  digit_leds_raw: {code: 163, data: 4}
  digit_leds_ascii: {code: 164, data: 4}
  buttons: {code: 165, data: 1, hazard: true}
  schedule: {code: 167, data: 15, hazard: true}
  set_day_time: {code: 168, data: 3, hazard: true}
  stop: {code: 173, hazard: true}

packets:
  overcurrents:
    id: 14
    type: u8
    bits: {overcurrent_side_brush: 0, overcurrent_main_brush: 2, overcurrent_right: 3, overcurrent_left: 4}
  dirt: {id: 15, type: u8}
  buttons:
    id: 18
    type: u8
    bits: {button_clean: 0, button_spot: 1, button_dock: 2, button_minute: 3, button_hour: 4, button_day: 5,
           button_schedule: 6, button_clock: 7}
  encoder_left: {id: 43, type: u16, unit: counts}
  encoder_right: {id: 44, type: u16, unit: counts}
  light_bumper:
    id: 45
    type: u8
    bits: {light_left: 0, light_front_left: 1, light_center_left: 2, light_center_right: 3,
           light_front_right: 4, light_right: 5}
  ir_left: {id: 46, type: u16, range: [0, 1500]}
  ir_front_left: {id: 47, type: u16, range: [0, 1500]}
  ir_center_left: {id: 48, type: u16, range: [0, 1500]}
  ir_center_right: {id: 49, type: u16, range: [0, 1500]}
  ir_front_right: {id: 50, type: u16, range: [0, 1500]}
  ir_right: {id: 51, type: u16, range: [0, 1500]}
  ir_character_left: {id: 52, type: u8}
  ir_character_right: {id: 53, type: u8}
  motor_current_left: {id: 54, type: s16, unit: mA, range: [-500, 500]}
  motor_current_right: {id: 55, type: s16, unit: mA, range: [-500, 500]}
  main_brush_current: {id: 56, type: s16, unit: mA}
  side_brush_current: {id: 57, type: s16, unit: mA}
  stasis: {id: 58, type: u8, bits: {caster_moving: 0, caster_dirty: 1}, range: [0, 3]}

groups:
  - {id: 100, first: 7, last: 58}
  - {id: 101, first: 43, last: 58}
  - {id: 106, first: 46, last: 51}
  - {id: 107, first: 54, last: 58}
