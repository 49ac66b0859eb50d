"""The back ends that run the network: plain torch, and the native int8 kernels."""
