# Rainy Screens, Table 2: trained on paper/capture, scored on Qian's real pairs.
# To use the model of table1_original: --set derain.weights=FILE --set derain.train=null
dataset:
  - {use: run, name: cityscapes, dataset: cityscapes}
  - {use: pairs, name: qian, terms: "Qian, Tan, Yang, Su and Liu; none stated."}
derain: {use: pix2pixhd, train: {datasets: cityscapes}}
