polyacc-schedule: 1
---
function: "long"
scop: 0
# S0 is at line 3
# S1 is at line 4
# S2 is at line 5
# S3 is at line 6
# S4 is at line 7
# S5 is at line 8
# S6 is at line 9
# S7 is at line 10
# S8 is at line 11
# S9 is at line 12
# S10 is at line 13
# S11 is at line 14
# S12 is at line 15
# S13 is at line 16
# S14 is at line 17
# S15 is at line 18
# S16 is at line 19
# S17 is at line 20
# S18 is at line 21
# S19 is at line 22
# S20 is at line 23
# S21 is at line 24
# S22 is at line 25
# S23 is at line 26
# S24 is at line 27
# S25 is at line 28
# S26 is at line 29
# S27 is at line 30
# S28 is at line 31
# S29 is at line 32
# S30 is at line 33
# S31 is at line 34
# S32 is at line 35
# S33 is at line 36
# S34 is at line 37
# S35 is at line 38
# S36 is at line 39
# S37 is at line 40
# S38 is at line 41
# S39 is at line 42
# S40 is at line 43
# S41 is at line 44
# S42 is at line 45
# S43 is at line 46
# S44 is at line 47
# S45 is at line 48
# S46 is at line 49
# S47 is at line 50
# S48 is at line 51
# S49 is at line 52
# S50 is at line 53
# S51 is at line 54
# S52 is at line 55
# S53 is at line 56
# S54 is at line 57
# S55 is at line 58
# S56 is at line 59
# S57 is at line 60
# S58 is at line 61
# S59 is at line 62
# S60 is at line 63
# S61 is at line 64
# S62 is at line 65
# S63 is at line 66
# S64 is at line 67
# S65 is at line 68
domain: "{ S59[i0] : 0 <= i0 <= 63; S29[i0] : 0 <= i0 <= 63; S33[i0] : 0 <= i0 <= 63; S15[i0] : 0 <= i0 <= 63; S58[i0] : 0 <= i0 <= 63; S50[i0] : 0 <= i0 <= 63; S26[i0] : 0 <= i0 <= 63; S0[i0] : 0 <= i0 <= 63; S38[i0] : 0 <= i0 <= 63; S2[i0] : 0 <= i0 <= 63; S65[i0] : 0 <= i0 <= 63; S7[i0] : 0 <= i0 <= 63; S37[i0] : 0 <= i0 <= 63; S52[i0] : 0 <= i0 <= 63; S57[i0] : 0 <= i0 <= 63; S39[i0] : 0 <= i0 <= 63; S54[i0] : 0 <= i0 <= 63; S64[i0] : 0 <= i0 <= 63; S32[i0] : 0 <= i0 <= 63; S46[i0] : 0 <= i0 <= 63; S11[i0] : 0 <= i0 <= 63; S20[i0] : 0 <= i0 <= 63; S3[i0] : 0 <= i0 <= 63; S23[i0] : 0 <= i0 <= 63; S21[i0] : 0 <= i0 <= 63; S10[i0] : 0 <= i0 <= 63; S60[i0] : 0 <= i0 <= 63; S40[i0] : 0 <= i0 <= 63; S14[i0] : 0 <= i0 <= 63; S62[i0] : 0 <= i0 <= 63; S16[i0] : 0 <= i0 <= 63; S61[i0] : 0 <= i0 <= 63; S30[i0] : 0 <= i0 <= 63; S28[i0] : 0 <= i0 <= 63; S1[i0] : 0 <= i0 <= 63; S55[i0] : 0 <= i0 <= 63; S27[i0] : 0 <= i0 <= 63; S19[i0] : 0 <= i0 <= 63; S22[i0] : 0 <= i0 <= 63; S36[i0] : 0 <= i0 <= 63; S44[i0] : 0 <= i0 <= 63; S13[i0] : 0 <= i0 <= 63; S18[i0] : 0 <= i0 <= 63; S42[i0] : 0 <= i0 <= 63; S5[i0] : 0 <= i0 <= 63; S49[i0] : 0 <= i0 <= 63; S43[i0] : 0 <= i0 <= 63; S45[i0] : 0 <= i0 <= 63; S48[i0] : 0 <= i0 <= 63; S9[i0] : 0 <= i0 <= 63; S17[i0] : 0 <= i0 <= 63; S6[i0] : 0 <= i0 <= 63; S24[i0] : 0 <= i0 <= 63; S63[i0] : 0 <= i0 <= 63; S51[i0] : 0 <= i0 <= 63; S56[i0] : 0 <= i0 <= 63; S34[i0] : 0 <= i0 <= 63; S12[i0] : 0 <= i0 <= 63; S47[i0] : 0 <= i0 <= 63; S35[i0] : 0 <= i0 <= 63; S31[i0] : 0 <= i0 <= 63; S8[i0] : 0 <= i0 <= 63; S41[i0] : 0 <= i0 <= 63; S25[i0] : 0 <= i0 <= 63; S53[i0] : 0 <= i0 <= 63; S4[i0] : 0 <= i0 <= 63 }"
child:
  sequence:
  - filter: "{ S11[i0]; S18[i0]; S8[i0]; S5[i0]; S21[i0]; S3[i0]; S20[i0]; S9[i0]; S4[i0]; S14[i0]; S23[i0]; S22[i0]; S12[i0]; S15[i0]; S13[i0]; S16[i0]; S1[i0]; S6[i0]; S7[i0]; S0[i0]; S19[i0]; S2[i0]; S17[i0]; S10[i0] }"
    child:
      schedule: "[{ S11[i0] -> [(i0)]; S18[i0] -> [(i0)]; S8[i0] -> [(i0)]; S5[i0] -> [(i0)]; S21[i0] -> [(i0)]; S3[i0] -> [(i0)]; S20[i0] -> [(i0)]; S9[i0] -> [(i0)]; S4[i0] -> [(i0)]; S14[i0] -> [(i0)]; S23[i0] -> [(i0)]; S22[i0] -> [(i0)]; S12[i0] -> [(i0)]; S15[i0] -> [(i0)]; S13[i0] -> [(i0)]; S16[i0] -> [(i0)]; S1[i0] -> [(i0)]; S6[i0] -> [(i0)]; S7[i0] -> [(i0)]; S0[i0] -> [(i0)]; S19[i0] -> [(i0)]; S2[i0] -> [(i0)]; S17[i0] -> [(i0)]; S10[i0] -> [(i0)] }]"
      permutable: 1
      coincident: [ 1 ]
      child:
        sequence:
        - filter: "{ S0[i0] }"
        - filter: "{ S1[i0] }"
        - filter: "{ S2[i0] }"
        - filter: "{ S3[i0] }"
        - filter: "{ S4[i0] }"
        - filter: "{ S5[i0] }"
        - filter: "{ S6[i0] }"
        - filter: "{ S7[i0] }"
        - filter: "{ S8[i0] }"
        - filter: "{ S9[i0] }"
        - filter: "{ S10[i0] }"
        - filter: "{ S11[i0] }"
        - filter: "{ S12[i0] }"
        - filter: "{ S13[i0] }"
        - filter: "{ S14[i0] }"
        - filter: "{ S15[i0] }"
        - filter: "{ S16[i0] }"
        - filter: "{ S17[i0] }"
        - filter: "{ S18[i0] }"
        - filter: "{ S19[i0] }"
        - filter: "{ S20[i0] }"
        - filter: "{ S21[i0] }"
        - filter: "{ S22[i0] }"
        - filter: "{ S23[i0] }"
  - filter: "{ S39[i0]; S32[i0]; S43[i0]; S24[i0]; S33[i0]; S41[i0]; S29[i0]; S26[i0]; S30[i0]; S38[i0]; S28[i0]; S34[i0]; S35[i0]; S47[i0]; S40[i0]; S46[i0]; S36[i0]; S44[i0]; S37[i0]; S31[i0]; S25[i0]; S45[i0]; S42[i0]; S27[i0] }"
    child:
      schedule: "[{ S39[i0] -> [(i0)]; S32[i0] -> [(i0)]; S43[i0] -> [(i0)]; S24[i0] -> [(i0)]; S33[i0] -> [(i0)]; S41[i0] -> [(i0)]; S29[i0] -> [(i0)]; S26[i0] -> [(i0)]; S30[i0] -> [(i0)]; S38[i0] -> [(i0)]; S28[i0] -> [(i0)]; S34[i0] -> [(i0)]; S35[i0] -> [(i0)]; S47[i0] -> [(i0)]; S40[i0] -> [(i0)]; S46[i0] -> [(i0)]; S36[i0] -> [(i0)]; S44[i0] -> [(i0)]; S37[i0] -> [(i0)]; S31[i0] -> [(i0)]; S25[i0] -> [(i0)]; S45[i0] -> [(i0)]; S42[i0] -> [(i0)]; S27[i0] -> [(i0)] }]"
      permutable: 1
      coincident: [ 1 ]
      child:
        sequence:
        - filter: "{ S24[i0] }"
        - filter: "{ S25[i0] }"
        - filter: "{ S26[i0] }"
        - filter: "{ S27[i0] }"
        - filter: "{ S28[i0] }"
        - filter: "{ S29[i0] }"
        - filter: "{ S30[i0] }"
        - filter: "{ S31[i0] }"
        - filter: "{ S32[i0] }"
        - filter: "{ S33[i0] }"
        - filter: "{ S34[i0] }"
        - filter: "{ S35[i0] }"
        - filter: "{ S36[i0] }"
        - filter: "{ S37[i0] }"
        - filter: "{ S38[i0] }"
        - filter: "{ S39[i0] }"
        - filter: "{ S40[i0] }"
        - filter: "{ S41[i0] }"
        - filter: "{ S42[i0] }"
        - filter: "{ S43[i0] }"
        - filter: "{ S44[i0] }"
        - filter: "{ S45[i0] }"
        - filter: "{ S46[i0] }"
        - filter: "{ S47[i0] }"
  - filter: "{ S49[i0]; S57[i0]; S55[i0]; S61[i0]; S59[i0]; S53[i0]; S51[i0]; S52[i0]; S54[i0]; S60[i0]; S62[i0]; S63[i0]; S65[i0]; S56[i0]; S48[i0]; S58[i0]; S50[i0]; S64[i0] }"
    child:
      schedule: "[{ S49[i0] -> [(i0)]; S57[i0] -> [(i0)]; S55[i0] -> [(i0)]; S61[i0] -> [(i0)]; S59[i0] -> [(i0)]; S53[i0] -> [(i0)]; S51[i0] -> [(i0)]; S52[i0] -> [(i0)]; S54[i0] -> [(i0)]; S60[i0] -> [(i0)]; S62[i0] -> [(i0)]; S63[i0] -> [(i0)]; S65[i0] -> [(i0)]; S56[i0] -> [(i0)]; S58[i0] -> [(i0)]; S48[i0] -> [(i0)]; S50[i0] -> [(i0)]; S64[i0] -> [(i0)] }]"
      permutable: 1
      coincident: [ 1 ]
      child:
        sequence:
        - filter: "{ S48[i0] }"
        - filter: "{ S49[i0] }"
        - filter: "{ S50[i0] }"
        - filter: "{ S51[i0] }"
        - filter: "{ S52[i0] }"
        - filter: "{ S53[i0] }"
        - filter: "{ S54[i0] }"
        - filter: "{ S55[i0] }"
        - filter: "{ S56[i0] }"
        - filter: "{ S57[i0] }"
        - filter: "{ S58[i0] }"
        - filter: "{ S59[i0] }"
        - filter: "{ S60[i0] }"
        - filter: "{ S61[i0] }"
        - filter: "{ S62[i0] }"
        - filter: "{ S63[i0] }"
        - filter: "{ S64[i0] }"
        - filter: "{ S65[i0] }"
