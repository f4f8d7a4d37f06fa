camera: {use: foreign}
display: {use: foreign}
sprayer: {use: foreign}
