fn main() -> std::process::ExitCode {
    yarnq::cli::main()
}
