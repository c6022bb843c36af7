# An Arduino that runs ros_arduino_bridge. Extend it with your wheels' mm_per_count and wheel_base_mm.
protocol: lines
baud: 57600
lines:
  - {ask: "e\r", pattern: "{encoder_left} {encoder_right}"}
every_ms: 20
ignore: [OK, Invalid Command]   # the second answers the bare CR that opens a stop
drive: "m {left} {right}\r"     # counts in a 30th of a second
speed_in_counts: true
speed_scale: 0.0333333333
command_timeout_ms: 2000
lacks: [bump, cliff, wheel_drop, battery]
