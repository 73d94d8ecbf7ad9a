//! From the arguments to the exit code.

use std::process::ExitCode;

use anyhow::{Result, anyhow};
use clap::{CommandFactory, Parser};

use super::access::session::Session;
use super::args::order::subcommand_first;
use super::args::targets::apply_leading_kind;
use super::cli::{Cli, Command};
use super::commands::{classes, explain, quota, reset, retry, status, top, wait};
use super::exit::Exit;
use super::output::console::Console;
use super::{completions, rollout, typos};
use crate::cluster::error::ApiError;
use crate::runtime::block_on;

pub fn main() -> ExitCode {
    if completions::answer() {
        return ExitCode::SUCCESS;
    }
    let words = subcommand_first(std::env::args_os().collect(), &Cli::command());
    let cli = Cli::try_parse_from(&words)
        .unwrap_or_else(|error| typos::advise(error, &words, Cli::command()).exit());
    let console = Console::new(cli.common.output);
    let exit = block_on(run(cli, &console))
        .and_then(|exit| console.finish().map(|()| exit))
        .unwrap_or_else(|error| {
            if error.is::<rollout::Stopped>() {
                console.aside(&format!("{error} Run the same command again to continue."));
                return Exit::Unsettled;
            }
            console.aside(&format!("error: {error:#}"));
            Exit::CouldNotRun
        });
    ExitCode::from(exit as u8)
}

async fn run(Cli { mut command, common }: Cli, console: &Console) -> Result<Exit> {
    if let Command::Completions { shell } = command {
        return completions::print_script(shell, console);
    }
    if let Some((targets, without)) = command.targets() {
        apply_leading_kind(&mut targets.named);
        targets.validate(&common, without)?;
    }
    let session = &Session::open(common)?;
    let outcome = match command {
        Command::Status(args) => status::run(args, session, console).await,
        Command::Top(args) => top::run(args, session, console).await,
        Command::Explain(args) => explain::run(args, session, console).await,
        Command::Classes => classes::run(session, console).await,
        Command::Quota => quota::run(session, console).await,
        Command::Wait(args) => wait::run(args, session, console).await,
        Command::Set(args) => rollout::run(args.into(), session, console).await,
        Command::Resize(args) => rollout::run(args.into(), session, console).await,
        Command::Undo(args) => rollout::run(args.into(), session, console).await,
        Command::Retry(targets) => retry::run(&targets, session, console).await,
        Command::Reset(args) => reset::run(args, session, console).await,
        Command::Repair(args) => rollout::repair(args, session, console).await,
        Command::Completions { .. } => Ok(Exit::Done),
    };
    outcome.map_err(|error| match error.downcast_ref() {
        Some(ApiError::Unreachable(why)) => {
            anyhow!("no answer from the API server at {}: {why}", session.server)
        }
        _ => error,
    })
}
