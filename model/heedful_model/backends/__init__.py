"""The back ends that run the network: plain torch, the native int8 kernels, and CUDA graphs."""
