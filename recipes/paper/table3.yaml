# Rainy Screens, Table 3: an off-the-shelf segmenter on original, photographed, rainy and derained
# Cityscapes. The paper does not say which DeepLab v3+ checkpoint it used, so SegFormer-B5, also
# trained on Cityscapes alone, is a substitute. It needs `pip install '.[huggingface]'`.
# To use the model of table1_original: --set derain.weights=FILE --set derain.train=null
dataset: {use: run, name: cityscapes, dataset: cityscapes}
derain: {use: pix2pixhd, train: {target: original}}
segment:
  use: huggingface
  name: segformer_substitute
  repo: nvidia/segformer-b5-finetuned-cityscapes-1024-1024
  labels: cityscapes
