fn main() -> std::process::ExitCode {
    csi_modifier::admin::main()
}
