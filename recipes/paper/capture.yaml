# Rainy Screens, section 3.1: the one capture that the table recipes share.
#   rainrig run paper/capture --data cityscapes=DIR --data bdd100k=DIR --rig FILE
# The others then find it through --data, or through RAINRIG_RUN=runs/capture.
dataset:
  - {use: cityscapes}
  - {use: bdd100k}
rig: ../rigs/simulated.yaml
capture:
  rectify: {geometry: homography, colour: false, sharpen: false}
passes:
  - name: clear
  - name: rainy
    spray: {regime: random, pressure: {min: 0.3, max: 1.0}}
