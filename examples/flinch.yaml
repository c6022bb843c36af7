# The robot wanders, and learns when driving on would end in a bump. See flinch.py.

signals:
  speed: (wheel_left + wheel_right) / 2

demons:
  bump_ahead:                   # above 0.5, a bump is less than 0.7 s away
    pi: forward
    beta: 1 if bump else 0.01
    z: bump
