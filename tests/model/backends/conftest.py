collect_ignore = ["cuda"]  # they need Triton: see `make test-gpu` and `make test-gpu-on-cpu`
