# iRobot Create (2007). It has neither encoder packets nor light bumpers.
extends: open-interface
baud: 57600
frame_ms: 15
wheel_base_mm: 258
body_radius_mm: 170
no_ir_character: 255
start_button: button_play
usual_packets: [wall, current, cliff_left_signal, cliff_front_left_signal, cliff_front_right_signal,
                cliff_right_signal, ir_character, analog_input]

opcodes:
  demo: {code: 136, data: 1, hazard: true}
  digital_outputs: {code: 147, data: 1}
  send_ir: {code: 151, data: 1}
  script: {code: 152, data: 1, per_item: 1, hazard: true}
  play_script: {code: 153, hazard: true}
  show_script: {code: 154}
  wait_time: {code: 155, data: 1, hazard: true}
  wait_distance: {code: 156, data: 2, hazard: true}
  wait_angle: {code: 157, data: 2, hazard: true}
  wait_event: {code: 158, data: 1, hazard: true}

packets:
  bumps_and_drops:
    id: 7
    type: u8
    bits: {bump_right: 0, bump_left: 1, wheel_drop_right: 2, wheel_drop_left: 3, wheel_drop_caster: 4}
  buttons: {id: 18, type: u8, bits: {button_play: 0, button_advance: 2}}
  digital_inputs:
    id: 32
    type: u8
    bits: {digital_input_0: 0, digital_input_1: 1, digital_input_2: 2, digital_input_3: 3}
  analog_input: {id: 33, type: u16, range: [0, 1023]}
