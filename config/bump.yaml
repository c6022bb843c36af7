# Bump anticipators: how hard will I be jolted in the next 0.1, 0.5 and 5 seconds, if I go on as usual?
# And, off-policy: would driving straight on end in a bump?
#
#   robotd evaluate config/bump.yaml --seconds 1800

robot:
  model: create2
  imu: {model: bno08x-rvc}

policies:
  wander: {stop: 0.05, forward: 0.65, back: 0.05, left: 0.125, right: 0.125}
  roam:                         # wanders, and leaves a wall at once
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
  bump_if_forward:              # 0.99 to the power of the ticks until the bump
    pi: forward
    beta: 1 if bump else 0.01
    z: bump
