"""The periodic evaluation of a model during training."""
