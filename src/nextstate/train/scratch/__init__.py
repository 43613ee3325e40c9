"""Small models that are trained from scratch, with their optimizer. Training a pretrained model needs none of it."""
