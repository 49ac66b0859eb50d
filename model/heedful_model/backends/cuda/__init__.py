"""The CUDA back end. `startup` is the way in, and imports Triton only once there is a GPU."""
