//! The polyacc MLIR dialect, IR builders and pass registration.
