"""A DSLR or mirrorless camera, through libgphoto2."""
