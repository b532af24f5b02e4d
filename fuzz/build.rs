//! Exports the runtime to the code that the JIT makes, and the emulator to the runtime.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    for pattern in ["polyacc_*", "memrefCopy", "cu[A-Z]*"] {
        println!("cargo::rustc-link-arg-bins=-Wl,--export-dynamic-symbol={pattern}");
    }
}
