# Rainy Screens, Table 2: trained and scored on Qian's real pairs.
dataset: {use: pairs, name: qian, terms: "Qian, Tan, Yang, Su and Liu; none stated."}
derain: {use: pix2pixhd, train: {}}
