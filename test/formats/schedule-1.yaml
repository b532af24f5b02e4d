polyacc-schedule: 1
---
function: "scale"
scop: 0
# S0 is at line 6
domain: "[p0] -> { S0[i0] : 0 <= i0 < p0 }"
child:
  schedule: "[p0] -> [{ S0[i0] -> [(i0)] }]"
  permutable: 1
  coincident: [ 1 ]
