# Am I stuck? That is: if I drove the motors for a while, would the wheels fail to turn?
# The demon answers even while the robot stands still or turns, when nothing strains.
#
#   robotd evaluate config/stuck.yaml --seconds 1800

robot: {model: create2}

sim: {world: playroom}

signals:
  speed: (wheel_left + wheel_right) / 2
  effort: (abs(motor_current_left) + abs(motor_current_right)) / 2    # mA
  stalled: effort > 700 and abs(speed) < 30
  # What has happened since the last stall. A Create's wheels are 235 mm apart, and a tick is 0.01 s.
  turned: 0 if stalled else prev(turned) + (wheel_right - wheel_left) / 235 * 0.01    # radians
  driven: 0 if stalled else prev(driven) + abs(speed) * 0.01                          # mm

features:
  - {tiles: {abs(turned): [0, 2], driven: [0, 60]}, bins: [5, 3]}
  - {tiles: {effort: [0, 1200], speed: [-100, 200]}, bins: [5, 3], tilings: 4}

policies:
  wander: {stop: 0.1, forward: 0.6, back: 0.05, left: 0.125, right: 0.125}
  roam:                         # wanders, and turns away from what it has hit or cannot cross
    - {if: bump or duration(stalled) > 1, do: {back: 0.5, left: 0.5}}
    - {if: since(bump) < 1, do: left}
    - {do: wander}

behavior: {policy: roam, repeat: 0.7, explore: 0.05}

demons:
  stuck:                        # looks about 0.3 s ahead
    pi: forward
    beta: 0.03
    z: stalled
