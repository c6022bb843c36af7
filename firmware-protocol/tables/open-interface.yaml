# What every Create and Roomba shares. It is no base by itself: the models extend it.
# firmware-protocol/README.md explains the keys.

opcodes:
  reset: {code: 7, hazard: true}
  start: {code: 128}
  baud: {code: 129, data: 1, hazard: true}
  control: {code: 130}
  safe: {code: 131}
  full: {code: 132, hazard: true}
  spot: {code: 134, hazard: true}
  clean: {code: 135, hazard: true}
  drive: {code: 137, data: 4, hazard: true}
  motors: {code: 138, data: 1, hazard: true}
  leds: {code: 139, data: 3}
  song: {code: 140, data: 2, per_item: 2, hazard: true}
  play: {code: 141, data: 1}
  sensors: {code: 142, data: 1}
  seek_dock: {code: 143, hazard: true}
  pwm_motors: {code: 144, data: 3, hazard: true}
  drive_direct: {code: 145, data: 4, hazard: true}
  stream: {code: 148, data: 1, per_item: 1, hazard: true}
  query_list: {code: 149, data: 1, per_item: 1, hazard: true}
  pause_stream: {code: 150, data: 1}

packets:
  bumps_and_drops:
    id: 7
    type: u8
    bits: {bump_right: 0, bump_left: 1, wheel_drop_right: 2, wheel_drop_left: 3}
  wall_seen: {id: 8, type: u8, range: [0, 1]}
  cliff_left: {id: 9, type: u8, range: [0, 1]}
  cliff_front_left: {id: 10, type: u8, range: [0, 1]}
  cliff_front_right: {id: 11, type: u8, range: [0, 1]}
  cliff_right: {id: 12, type: u8, range: [0, 1]}
  virtual_wall: {id: 13, type: u8, range: [0, 1]}
  overcurrents: {id: 14, type: u8, bits: {overcurrent_right: 3, overcurrent_left: 4}}
  unused_15: {id: 15, type: u8, signal: false}
  unused_16: {id: 16, type: u8, signal: false}
  ir_character: {id: 17, type: u8}
  distance: {id: 19, type: s16, unit: mm, cleared_by_reading: true, range: [-5, 5]}
  angle: {id: 20, type: s16, unit: degrees, cleared_by_reading: true, range: [-3, 3]}
  charging_state: {id: 21, type: u8, range: [0, 5]}
  voltage: {id: 22, type: u16, unit: mV, range: [12000, 17000]}
  current: {id: 23, type: s16, unit: mA, range: [-1000, 0]}
  temperature: {id: 24, type: s8, unit: °C, range: [10, 50]}
  battery_charge: {id: 25, type: u16, unit: mAh, range: [0, 3000]}
  battery_capacity: {id: 26, type: u16, unit: mAh, range: [0, 3000]}
  wall: {id: 27, type: u16, range: [0, 1023]}
  cliff_left_signal: {id: 28, type: u16, range: [0, 4095]}
  cliff_front_left_signal: {id: 29, type: u16, range: [0, 4095]}
  cliff_front_right_signal: {id: 30, type: u16, range: [0, 4095]}
  cliff_right_signal: {id: 31, type: u16, range: [0, 4095]}
  unused_32: {id: 32, type: u8, signal: false}
  unused_33: {id: 33, type: u16, signal: false}
  charging_sources: {id: 34, type: u8, bits: {plugged_in: 0, docked: 1}}
  oi_mode: {id: 35, type: u8, range: [0, 3]}
  song_number: {id: 36, type: u8}
  song_playing: {id: 37, type: u8, range: [0, 1]}
  stream_packets: {id: 38, type: u8}
  requested_speed: {id: 39, type: s16, unit: mm/s, range: [-300, 300]}
  requested_radius: {id: 40, type: s16, unit: mm}
  requested_right: {id: 41, type: s16, unit: mm/s, range: [-300, 300]}
  requested_left: {id: 42, type: s16, unit: mm/s, range: [-300, 300]}

groups:
  - {id: 0, first: 7, last: 26}
  - {id: 1, first: 7, last: 16}
  - {id: 2, first: 17, last: 20}
  - {id: 3, first: 21, last: 26}
  - {id: 4, first: 27, last: 34}
  - {id: 5, first: 35, last: 42}
  - {id: 6, first: 7, last: 42}
