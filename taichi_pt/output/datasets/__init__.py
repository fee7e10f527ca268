"""Many views of a scene as a directory of images, labels and camera matrices."""
