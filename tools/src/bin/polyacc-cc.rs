//! clang, with loops on the GPU.

fn main() -> std::process::ExitCode {
    polyacc_driver::main(polyacc_driver::Language::C)
}
