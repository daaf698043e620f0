"""CPUs and GPUs: their compilers, their memory, and the drivers that run slices on them."""
