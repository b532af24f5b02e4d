//! The polyacc and polyacc-opt commands.
