# Rainy Screens, Table 1, row 1: Cityscapes, with the originals as targets. It reads paper/capture.
dataset: {use: run, name: cityscapes, dataset: cityscapes}
derain: {use: pix2pixhd, train: {target: original}}
