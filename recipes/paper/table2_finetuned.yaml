# Rainy Screens, Table 2: the Cityscapes model, fine-tuned on 112 of Qian's pairs.
dataset:
  use: pairs
  name: qian
  terms: Qian, Tan, Yang, Su and Liu; none stated.
  select: {train: 112}
derain:
  use: pix2pixhd
  weights: table1_original.safetensors     # give that recipe's model: --set derain.weights=FILE
  train: {}
