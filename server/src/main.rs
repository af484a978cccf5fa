//! The `ekiden` binary.

fn main() -> std::process::ExitCode {
    ekiden::main()
}
