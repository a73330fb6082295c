fn main() -> std::process::ExitCode {
    dorkos::cli::main()
}
