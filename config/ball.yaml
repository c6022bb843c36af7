# Is there a ball? No sensor says so. But a ball is a thing that gives way when I drive into it, and a
# prediction of that learns what a ball looks like: narrow, where a wall is wide.
#
#   robotd evaluate config/ball.yaml --seconds 1800

robot: {model: create2}

sim: {world: playroom}

signals:
  # The bumper opened again by itself. At a wall it stays closed until the robot turns or backs away.
  gave_way: prev(bump) and not bump and duration(last_action == forward) > 0.2
  blocked: duration(bump) > 0.3
  # IR readings rise steeply near a wall. Their logarithms give the tiles even steps of distance.
  ahead: log(max(ir_center_left, ir_center_right, 15))
  askew: log(max(ir_front_left, ir_front_right, 15))
  beside: log(max(ir_left, ir_right, 15))

features:                       # the default ones tile each sensor alone, and so cannot tell narrow from wide
  - {tiles: {ahead: [2.7, 7.3], askew: [2.7, 7.3], beside: [2.7, 7.3]}, bins: 5}
  - tiles:                      # a ball shows in one sensor much more than in its neighbors
      log(max(min(ir_center_left, ir_center_right), 15)): [2.7, 7.3]
      log(max(min(ir_front_left, ir_front_right), 15)): [2.7, 7.3]
      max(ahead, askew): [2.7, 7.3]
    bins: 5

policies:
  wander: {stop: 0.02, forward: 0.74, back: 0.02, left: 0.11, right: 0.11}
  roam:                         # wanders, and turns away from what does not give way
    - {if: since(blocked) < 1, do: left}
    - {do: wander}

behavior: {policy: roam, repeat: 0.7, explore: 0.05}

demons:
  ball_ahead:
    pi: forward
    beta: 1 if gave_way or blocked else 0.01
    z: gave_way
