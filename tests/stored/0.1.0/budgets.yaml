version: 1
zones:
  - name: walkway
    polygon: [[0, 16], [12, 16], [12, 24], [0, 24]]
    time: 3 s
energy: 6000 J
