# A pen of 1.5 m by 1.2 m, in which a robot meets a wall every few seconds. Lengths are in mm.
start: {at: [900, 550], heading_deg: 10}

walls:
  - {points: [[0, 0], [1500, 0], [1500, 1200], [0, 1200]], closed: true}
