# Bump anticipators: how hard will I be jolted in the next 0.1, 0.5 and 5 seconds, if I go on as usual?
# And, off-policy: would driving straight on end in a bump?
#
#   robotd evaluate config/bump.yaml --seconds 1800

robot:
  model: create2
  imu: {model: bno08x-rvc}

signals:
  # IR readings rise steeply near a wall. Their logarithms give the tiles even steps of distance.
  ahead: log(max(ir_center_left, ir_center_right, 15))
  askew: log(max(ir_front_left, ir_front_right, 15))
  beside: log(max(ir_left, ir_right, 15))
  speed: (wheel_left + wheel_right) / 2

# Few and broad, since a slow question needs many visits to every tile. Each group is split by the bumper,
# so that a long time spent pressed against a wall does not color what is known of the open floor.
features:
  - {tiles: {ahead: [2.7, 7.3], askew: [2.7, 7.3], bump: [0, 1]}, bins: [4, 3, 2]}
  - {tiles: {beside: [2.7, 7.3], bump: [0, 1]}, bins: [3, 2], tilings: 4}
  - {tiles: {speed: [-100, 200], bump: [0, 1]}, bins: [4, 2]}

policies:
  wander: {stop: 0.05, forward: 0.65, back: 0.05, left: 0.125, right: 0.125}
  roam:                         # leaves a wall at once, since long stays there unsettle the 5 s demon
    - {if: 0 < duration(bump) < 0.3, do: back}
    - {if: since(bump) < 1.2, do: left}
    - {if: last_action == forward, do: {forward: 0.8, wander: 0.2}}
    - {do: wander}

behavior: {policy: roam, explore: 0.05}

demons:
  bump_soon:
    pi: behavior
    beta: [0.1, 0.02, 0.002]
    z: accel_norm
    lambda: 0.95                # at 0.9, GQ's gradient correction slows the 5 s demon
  bump_if_forward:              # 0.99 to the power of the ticks until the bump
    pi: forward
    beta: 1 if bump else 0.01
    z: bump
