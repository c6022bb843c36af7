# A room of 3 m by 2.5 m with things to find out about: a ball, a place to get stuck, and a rattle.
start: {at: [1300, 700], heading_deg: 60}

walls:
  - {points: [[0, 0], [3000, 0], [3000, 2500], [0, 2500]], closed: true}

obstacles:
  - {box: [0, 2000, 800, 2500], reflectance: 0.8}         # a toy chest

# Someone brings it back, or it would spend its life in a corner.
ball: {at: [1500, 1400], radius_mm: 110, return_after_s: 20}

stall_spots:
  # A rucked-up rug. The motors bear it for 5 s, so that a wandering robot is not soon paused for overcurrent.
  - {circle: [2450, 550, 300], overcurrent_after_s: 5}

# It rides on the robot: turn one way for 0.3 s, and at once the other way for 0.3 s.
rattle: {turn_deg_s: 35, hold_s: 0.3, gap_s: 0.25, ring_s: 0.3}
