//! Shell completion, for `kubectl-vac` itself and for `kubectl vac`.

use std::path::Path;

use clap::CommandFactory;
use clap_complete::Shell;

use super::cli::{Cli, Exit};
use super::console::Console;

/// kubectl completes a plugin's arguments by running a program of this name.
const KUBECTL_HOOK: &str = "kubectl_complete-vac";
/// Ends an answer to kubectl, and tells the shell not to offer file names.
const NO_FILES: &str = ":4";

pub fn run(shell: Shell, console: &Console) -> Exit {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "kubectl-vac", &mut script);
    console.write(&String::from_utf8_lossy(&script));
    Exit::Done
}

/// Prints what could follow the arguments, if we were started through a link named for the hook.
pub fn answer_kubectl() -> bool {
    let mut arguments = std::env::args_os();
    if arguments.next().is_none_or(|program| !Path::new(&program).ends_with(KUBECTL_HOOK)) {
        return false;
    }
    let mut words: Vec<String> = arguments.map(|word| word.to_string_lossy().into()).collect();
    let typed = words.pop().unwrap_or_default();
    let console = Console::new(None);
    let offers = candidates(&words, &typed);
    offers.iter().filter(|offer| offer.starts_with(&typed)).for_each(|offer| console.line(offer));
    if words.last().is_none_or(|word| word != "--kubeconfig") {
        console.line(NO_FILES);
    }
    true
}

fn candidates(words: &[String], typed: &str) -> Vec<String> {
    let mut root = Cli::command();
    root.build();
    let command = words.iter().find_map(|word| root.find_subcommand(word)).unwrap_or(&root);
    let long = |flag: &clap::Arg| Some(format!("--{}", flag.get_long()?));
    let short = |flag: &clap::Arg| Some(format!("-{}", flag.get_short()?));
    let awaits_value = command.get_opts().find(|flag| {
        let is_last = |spelling| words.last() == Some(&spelling);
        flag.get_action().takes_values() && long(flag).into_iter().chain(short(flag)).any(is_last)
    });
    match awaits_value {
        Some(flag) => flag.get_possible_values().iter().map(|it| it.get_name().into()).collect(),
        None if typed.starts_with('-') => command.get_arguments().filter_map(long).collect(),
        None => command.get_subcommands().map(|it| it.get_name().into()).collect(),
    }
}
