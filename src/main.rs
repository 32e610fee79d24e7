fn main() -> std::process::ExitCode {
    peaclaw::main()
}
