# The Rainy Screens protocol on CamVid, for its Table 3.
dataset: {use: camvid}               # its root: `root:`, --data, or CAMVID_DATASET
rig: rigs/simulated_vga.yaml         # --rig replaces it
seed: 0
passes:
  - {name: clear}
  - name: rainy
    spray: {regime: random, pressure: {min: 0.7, max: 1.0}, soak_s: 90}
derain: {use: compact, train: {epochs: 26, crop: 192, learning_rate: 0.001, jitter: 0.3}}
segment: {use: unet, stride: 2, train: {epochs: 105, crops_per_picture: 1}}
