# A landing of 4 m by 3 m with three ways to fall, and two things that stop the robot harmlessly.
start: {at: [1500, 1500], heading_deg: 0}

walls:
  - {points: [[0, 0], [5000, 0], [5000, 4000], [0, 4000]], closed: true}

obstacles:
  - {box: [0, 0, 700, 500], reflectance: 0.8}             # a chest
  - {circle: [2300, 2000, 100]}                           # a pillar

ledges:
  - {box: [4000, -500, 5500, 4500]}                       # an open edge along one whole side
  - {polygon: [[-500, 3000], [2800, 3000], [4100, 2200], [4100, 4500], [-500, 4500]]}   # a slanting one
  - {box: [2000, -500, 2900, 800]}                        # a stairwell, whose corners jut into the floor

dark_floor:
  - {box: [500, 2100, 1000, 2500]}                        # a black mat, which reads as a cliff

virtual_walls:
  - {points: [[2900, 700], [4000, 700]]}
