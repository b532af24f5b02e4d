//! A checking PTX emulator behind the CUDA driver API.
