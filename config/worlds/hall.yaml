# An empty hall of 8 m by 8 m.
start: {at: [4000, 4000], heading_deg: 0}

walls:
  - {points: [[0, 0], [8000, 0], [8000, 8000], [0, 8000]], closed: true}
