//! A polyhedral compiler from MLIR affine dialect to NVIDIA GPUs.
