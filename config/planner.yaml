# A courier that plans. In a yard of 5 by 5 squares it loads in the south-west corner, and unloads in any other.
# Only the north-west corner pays. After 40 minutes, and unannounced, only the south-east one does.
# Greedy demons learn to drive in each direction, other demons learn where that leads, and a planner finds the way.

robot: {model: create2}
sim: {world: hall}
loop: {rate_hz: 20}             # ample for options that last seconds

actions: {forward: [200, 200], left: [-120, 120], right: [120, -120]}

signals:
  # Dead reckoning, in mm from where it starts.
  step: (wheel_left + wheel_right) / 2 / 20
  heading: (prev(heading) + (wheel_right - wheel_left) / 235 / 20) % 6.2832
  x: prev(x) + step * cos(heading)
  y: prev(y) + step * sin(heading)
  # How a point half a meter ahead moves.
  eastward: x + 500 * cos(heading) - prev(x + 500 * cos(heading))
  northward: y + 500 * sin(heading) - prev(y + 500 * sin(heading))
  column: clip(round(x / 400), 0, 4)
  row: clip(round(y / 400), 0, 4)
  moved: column != prev(column) or row != prev(row)
  in_corner: column % 4 == 0 and row % 4 == 0
  loaded: column + row == 0 if in_corner else prev(loaded)
  pays: row > column if duration(1) < 2400 else column > row
  paid: prev(loaded) and not loaded and pays

features:
  - {tiles: {heading: [0, 6.2832]}}
  - {tiles: {column: [0, 4], row: [0, 4], loaded: [0, 1]}, bins: [5, 5, 2]}

demons:
  go: {pi: greedy, horizon_s: 0.3, r: [northward, -northward, eastward, -eastward]}

options:
  north: {pi: "go[r=northward]", beta: &ends 1 if moved else 0.005, initiation: row < 4}
  south: {pi: "go[r=-northward]", beta: *ends, initiation: row > 0}
  east: {pi: "go[r=eastward]", beta: *ends, initiation: column < 4}
  west: {pi: "go[r=-eastward]", beta: *ends, initiation: column > 0}

models:
  yard:
    options: [north, south, east, west]
    state: [{tiles: {column: [0, 4], row: [0, 4], loaded: [0, 1]}, tilings: 1, bins: [5, 5, 2]}]
    reward: paid

learners:
  courier: {kind: planner, model: yard}

policies:
  fenced:                       # the outer squares have no far edge, so rules keep it in the yard
    - {if: bump, do: left}
    - {if: since(x < -250) < 1, do: east}
    - {if: since(x > 1850) < 1, do: west}
    - {if: since(y < -250) < 1, do: north}
    - {if: since(y > 1850) < 1, do: south}
    - {do: courier}

behavior: {policy: fenced, decide_every: 2}
