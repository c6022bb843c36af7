# 6,000 predictions about the near future, from 6,000 features of which 450 are active: the size of the
# published "nexting" experiment, at ten times its rate. It needs about 1.9 GB of memory.

loop: {budget_ms: 8.5}

signals:
  speed: (wheel_left + wheel_right) / 2
  turning: wheel_right - wheel_left
  ir_max: max(ir_left, ir_front_left, ir_center_left, ir_center_right, ir_front_right, ir_right)

features:
  - {tiles: {ir_left: [0, 1500], ir_front_left: [0, 1500]}, tilings: 50, bins: 4}
  - {tiles: {ir_center_left: [0, 1500], ir_center_right: [0, 1500]}, tilings: 50, bins: 4}
  - {tiles: {ir_front_right: [0, 1500], ir_right: [0, 1500]}, tilings: 50, bins: 4}
  - {tiles: {ir_max: [0, 1500], speed: [-100, 200]}, tilings: 50, bins: [4, 3]}
  - {tiles: {ir_front_left: [0, 1500], turning: [-240, 240]}, tilings: 50, bins: [4, 3]}
  - {tiles: {ir_front_right: [0, 1500], turning: [-240, 240]}, tilings: 50, bins: [4, 3]}
  - {tiles: {wheel_left: [-120, 200], wheel_right: [-120, 200]}, tilings: 50, bins: [4, 3]}
  - {tiles: {wall: [0, 1000], accel_norm: [0, 5]}, tilings: 50, bins: [4, 3]}
  - {tiles: {speed: [-100, 200], bump_left: [0, 1], bump_right: [0, 1]}, tilings: 50, bins: [3, 2, 2]}

policies:
  wander: {stop: 0.05, forward: 0.5, back: 0.15, left: 0.15, right: 0.15}
  roam:
    - {if: bump, do: {left: 0.8, wander: 0.2}}
    - {do: wander}

behavior: {policy: roam, decide_every: 10, repeat: 0.8}

demons:
  sensor:                       # 5 policies x 4 time scales x 12 sensors
    pi: [behavior, forward, left, right, wander]
    beta: [0.1, 0.02, 0.005, 0.00125]
    z: [ir_left, ir_front_left, ir_center_left, ir_center_right, ir_front_right, ir_right,
        wall, wheel_left, wheel_right, bump_left, bump_right, accel_norm]
  mixture:                      # the same, for 288 random functions of two signals
    pi: [behavior, forward, left, right, wander]
    beta: [0.1, 0.02, 0.005, 0.00125]
    z: {random: 288}

watch: ["sensor[pi=behavior,beta=0.1,z=ir_center_left]", "sensor[pi=behavior,beta=0.02,z=wheel_left]"]
