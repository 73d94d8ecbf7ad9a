//! The command line, and the exit codes.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use clap::{Parser, Subcommand, ValueEnum};

use super::console::Console;
use super::session::Session;
use super::{completions, explain, quota, reset, retry, set, status};
use crate::cluster::error::ApiError;

const EXIT_CODES: &str = "\
Exit codes:
  0  done, or nothing to do
  1  a change was refused or failed
  2  could not run: a wrong argument, a missing claim or permission, no cluster
  3  claims are still unsettled: `set` stopped waiting, or `status --exit-code` found some";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Done = 0,
    Failed = 1,
    CouldNotRun = 2,
    Unsettled = 3,
}

/// See, understand and steer changes of VolumeAttributesClass
#[derive(Parser)]
#[command(name = "kubectl-vac", bin_name = "kubectl vac", version, after_help = EXIT_CODES)]
#[command(args_override_self = true)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    common: Common,
}

#[derive(Subcommand)]
enum Command {
    /// List claims with their classes and state, unsettled ones first
    Status(status::Args),
    /// Say what happened to a claim, what comes next, and the ways out
    Explain(explain::Args),
    /// Show what each class is charged, against the quotas
    Quota,
    /// Move claims to a class, after checking class, driver and quota
    Set(set::Args),
    /// Make the sidecar skip its present wait for a claim
    Retry(OneClaim),
    /// Clear a claim's modify status, after checking the volume by hand
    Reset(reset::Args),
    /// Print a completion script for a shell
    #[command(alias = "completion")]
    Completions { shell: clap_complete::Shell },
}

#[derive(clap::Args)]
#[command(next_help_heading = "Options of every command")]
pub struct Common {
    /// The namespace [default: the context's]
    #[arg(short, long, global = true)]
    pub namespace: Option<String>,
    /// Every namespace
    #[arg(short = 'A', long, global = true)]
    pub all_namespaces: bool,
    /// A label selector, such as app=db,tier!=test
    #[arg(short = 'l', long, global = true, value_parser = selector)]
    pub selector: Option<String>,
    /// The kubeconfig's context to use
    #[arg(long, global = true)]
    pub context: Option<String>,
    /// The kubeconfig [default: those in KUBECONFIG, else ~/.kube/config]
    #[arg(long, global = true, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
    /// More columns and whole messages, or JSON
    #[arg(short, long, global = true, value_name = "FORMAT")]
    pub output: Option<Format>,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Format {
    Wide,
    Json,
}

#[derive(clap::Args)]
pub struct OneClaim {
    /// NAME or pvc/NAME
    #[arg(value_name = "CLAIM", value_parser = claim_name)]
    pub name: String,
}

pub fn claim_name(text: &str) -> Result<String, &'static str> {
    object_name(text, &["pvc", "persistentvolumeclaim", "persistentvolumeclaims"])
        .ok_or("expected a claim as NAME or pvc/NAME; give its namespace with -n")
}

pub fn class_name(text: &str) -> Result<String, &'static str> {
    let kinds = ["vac", "volumeattributesclass", "volumeattributesclass.storage.k8s.io"];
    object_name(text, &kinds).ok_or("expected the name of a VolumeAttributesClass")
}

fn object_name(text: &str, kinds: &[&str]) -> Option<String> {
    let name = match text.split_once('/') {
        Some((kind, name)) if kinds.contains(&kind.to_lowercase().as_str()) => name,
        _ => text,
    };
    let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    let is_valid = name.len() <= 253
        && name.starts_with(is_plain)
        && name.chars().all(|c| is_plain(c) || matches!(c, '-' | '.'));
    is_valid.then(|| name.into())
}

/// An empty one, as from a shell variable that is not set, would select every claim.
fn selector(text: &str) -> Result<String, &'static str> {
    if text.trim().is_empty() { Err("a selector cannot be empty") } else { Ok(text.into()) }
}

impl Command {
    fn names_claims(&self) -> bool {
        match self {
            Self::Status(status::Args { claims, .. }) | Self::Set(set::Args { claims, .. }) => {
                !claims.is_empty()
            }
            Self::Explain(_) | Self::Retry(_) | Self::Reset(_) => true,
            Self::Quota | Self::Completions { .. } => false,
        }
    }
}

pub fn main() -> ExitCode {
    if completions::answer_kubectl() {
        return ExitCode::SUCCESS;
    }
    let cli = Cli::parse();
    let console = Console::new(cli.common.output);
    let exit = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .map_err(anyhow::Error::from)
        .and_then(|runtime| {
            let outcome = runtime.block_on(run(cli, &console));
            // A name lookup that hangs must not hold up the exit.
            runtime.shutdown_background();
            outcome
        })
        .and_then(|exit| console.finish().map(|()| exit))
        .unwrap_or_else(|error| {
            console.aside(&format!("error: {error:#}"));
            Exit::CouldNotRun
        });
    ExitCode::from(exit as u8)
}

async fn run(Cli { command, common }: Cli, console: &Console) -> Result<Exit> {
    if let Command::Completions { shell } = command {
        return Ok(completions::run(shell, console));
    }
    ensure!(
        !command.names_claims() || (!common.all_namespaces && common.selector.is_none()),
        "a claim's name cannot be combined with -A or -l"
    );
    if let Command::Set(args) = &command {
        ensure!(
            !args.claims.is_empty() || common.selector.is_some(),
            "name the claims, or select them with -l"
        );
    }
    let session = &Session::open(common).await?;
    let outcome = match command {
        Command::Status(args) => status::run(args, session, console).await,
        Command::Explain(args) => explain::run(args, session, console).await,
        Command::Quota => quota::run(session, console).await,
        Command::Set(args) => set::run(args, session, console).await,
        Command::Retry(claim) => retry::run(&claim.name, session, console).await,
        Command::Reset(args) => reset::run(args, session, console).await,
        Command::Completions { .. } => Ok(Exit::Done),
    };
    outcome.map_err(|error| match error.downcast_ref() {
        Some(ApiError::Unreachable(why)) => {
            anyhow::anyhow!("no answer from the API server at {}: {why}", session.server)
        }
        _ => error,
    })
}
