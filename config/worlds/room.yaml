# A furnished room of 4 m by 3 m, with no ledges. Lengths are in mm.
start: {at: [1800, 1300], heading_deg: 20}

walls:
  - {points: [[0, 0], [4000, 0], [4000, 3000], [0, 3000]], closed: true}

obstacles:
  - {box: [600, 2250, 2400, 3000], reflectance: 0.7}      # a sofa
  - {box: [3600, 0, 4000, 1200], reflectance: 0.9}        # a cupboard
  - {polygon: [[0, 0], [600, 0], [0, 600]]}               # a corner shelf
  - {circle: [2850, 1750, 180], reflectance: 0.8}         # a footstool
  - {circle: [1000, 1200, 120], reflectance: 1.1}         # a plant pot
