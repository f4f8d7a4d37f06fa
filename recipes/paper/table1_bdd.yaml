# Rainy Screens, Table 1, row 3: Cityscapes and BDD together. It reads paper/capture.
dataset:
  - {use: run, name: cityscapes, dataset: cityscapes}
  - {use: run, name: bdd100k, dataset: bdd100k}
derain: {use: pix2pixhd, train: {target: original}}
