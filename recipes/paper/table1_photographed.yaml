# Rainy Screens, Table 1, row 2: dry photographs as targets, scored against the originals.
dataset: {use: run, name: cityscapes, dataset: cityscapes}
derain: {use: pix2pixhd, train: {target: clear}}
