# A robot that plans. It is sent to a waypoint 0.8 m away and rewarded only on arriving; then it gets another.
# Demons learn where each way of moving leads, and a planner backs values up through those models.

robot: {model: create2}
sim: {world: hall}

signals:
  step: (wheel_left + wheel_right) / 2 / 100        # mm in this tick
  turned: (wheel_right - wheel_left) / 235 / 100    # radians in this tick
  # The waypoint by dead reckoning, in mm ahead of the robot and to its left.
  fresh: prev(done) or not prev(errands)
  ahead: 800 * cos(2.4 * prev(errands)) if fresh else prev(ahead) + turned * prev(aside) - step
  aside: 800 * sin(2.4 * prev(errands)) if fresh else prev(aside) - turned * prev(ahead)
  range: norm(ahead, aside)
  bearing: atan2(aside, ahead)
  arrived: range < 150
  done: arrived or range > 1600 or (bump and not prev(bump))    # drop one that is lost, or past a wall
  errands: max(prev(errands) + done, 1)

features:                       # what the models' demons see
  - {tiles: {range: [0, 1600], bearing: [-3.15, 3.15]}, tilings: 8, bins: [3, 9]}

models:
  world:                        # 3 options x (84 tiles + 4) demons
    options: [forward, left, right]
    beta: 0.02                  # each goes on for about half a second
    state:                      # what they predict, and so what the planner's evaluation is made of
      - {tiles: {range: [0, 1600], bearing: [-3.15, 3.15]}, tilings: 4, bins: [3, 7]}
    reward: arrived

learners:
  navigator: {kind: planner, model: world, hold_s: 0.4, memory: 768}

policies:
  unstick:                      # the models cannot see walls, so a rule deals with them
    - {if: bump, do: left}
    - {do: navigator}

behavior: {policy: unstick}
