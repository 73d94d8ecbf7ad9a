fn main() -> std::process::ExitCode {
    csi_modifier::lab::main()
}
