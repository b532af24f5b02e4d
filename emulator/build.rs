//! Gives the shared library the identity of NVIDIA's driver.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libcuda.so.1");
    // The report covers the whole process, so `dlclose` must not drop it.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");
}
