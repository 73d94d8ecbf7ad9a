//! Shell completion, for `kubectl-vac` itself and for `kubectl vac`.

use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::{CommandFactory, FromArgMatches};
use clap_complete::engine::{ArgValueCompleter, CompletionCandidate};
use clap_complete::env::Shells;
use clap_complete::{CompleteEnv, Shell};

use super::access::session::Session;
use super::args::common::Common;
use super::cli::Cli;
use super::exit::Exit;
use super::output::console::Console;
use crate::cluster::config::context_names;
use crate::cluster::request::Resource;
use crate::cluster::watch::Collection;
use crate::cluster::wire::{AnyObject, Object};
use crate::runtime::block_on;

const PROGRAM: &str = "kubectl-vac";
/// A shell's script sets this, and runs us to ask what could follow.
const VARIABLE: &str = "KUBECTL_VAC_COMPLETE";
/// kubectl completes a plugin's arguments by running a program of this name.
const KUBECTL_HOOK: &str = "kubectl_complete-vac";
/// Ends an answer to kubectl, and tells the shell not to offer file names.
const NO_FILES: &str = ":4";
/// This is short, because the shell is frozen while it waits for us.
const TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Clone, Copy)]
enum Names {
    Targets,
    Classes,
    StorageClasses,
    Namespaces,
    Contexts,
}

pub fn print_script(shell: Shell, console: &Console) -> Result<Exit> {
    let (shells, mut script) = (Shells::builtins(), Vec::new());
    let completer = shells.completer(&shell.to_string()).context("this shell is not supported")?;
    completer.write_registration(VARIABLE, PROGRAM, PROGRAM, PROGRAM, &mut script)?;
    console.write(&String::from_utf8_lossy(&script));
    Ok(Exit::Done)
}

/// Prints what could follow the arguments, if a shell or kubectl has run us to ask that.
pub fn answer() -> bool {
    let words: Vec<OsString> = std::env::args_os().collect();
    if words.first().is_some_and(|program| Path::new(program).ends_with(KUBECTL_HOOK)) {
        answer_kubectl(words);
        return true;
    }
    let typed: Vec<_> = words.iter().skip_while(|word| *word != "--").skip(1).cloned().collect();
    let shell = CompleteEnv::with_factory(|| command(&typed)).var(VARIABLE).bin(PROGRAM);
    shell.try_complete(words, None).unwrap_or(true)
}

fn answer_kubectl(mut words: Vec<OsString>) {
    words.resize(words.len().max(2), OsString::new());
    let (last, console) = (words.len() - 1, Console::new(None));
    let wants_flag = words[last].to_string_lossy().starts_with('-');
    let offers = clap_complete::engine::complete(&mut command(&words), words, last, None);
    for offer in offers.iter().flatten().map(|offer| offer.get_value().to_string_lossy()) {
        if wants_flag || !offer.starts_with('-') {
            console.command(&offer);
        }
    }
    console.command(NO_FILES);
}

/// Our command line, with names from the cluster that `typed` would reach.
fn command(typed: &[OsString]) -> clap::Command {
    // A word that is not a valid value would hide the flags after it.
    let flags = clap::Command::new(PROGRAM).ignore_errors(true).args_override_self(true);
    let flags = <Common as clap::Args>::augment_args(flags);
    let known = common_words(&flags, typed);
    let common = flags.try_get_matches_from(known).ok();
    let common = Arc::new(common.and_then(|matches| Common::from_arg_matches(&matches).ok()));
    let with_names = |arg: clap::Arg| {
        let names = match arg.get_id().as_str() {
            "named" | "exclude" => Names::Targets,
            "class" | "from_class" | "expected" => Names::Classes,
            "storage_class" => Names::StorageClasses,
            "namespace" => Names::Namespaces,
            "context" => Names::Contexts,
            _ => return arg,
        };
        let common = common.clone();
        arg.add(ArgValueCompleter::new(move |start: &OsStr| {
            let start = start.to_string_lossy();
            let found = (*common).clone().and_then(|common| look_up(names, &start, common));
            let fitting = found.into_iter().flatten().filter(|name| name.starts_with(&*start));
            fitting.map(CompletionCandidate::new).collect()
        }))
    };
    Cli::command().mut_args(with_names).mut_subcommands(|command| command.mut_args(with_names))
}

/// The program's name, and those of `flags` that were typed with a value.
fn common_words(flags: &clap::Command, typed: &[OsString]) -> Vec<OsString> {
    let mut words = vec![OsString::from(PROGRAM)];
    for flag in flags.get_arguments().filter(|flag| flag.get_id() != "output") {
        let long = flag.get_long().map(|long| format!("--{long}"));
        for spelling in long.into_iter().chain(flag.get_short().map(|short| format!("-{short}"))) {
            let apart = typed.windows(2).filter(|pair| pair[0] == *spelling && !pair[1].is_empty());
            if flag.get_action().takes_values() {
                words.extend(apart.flatten().cloned());
            }
            let joined = format!("{spelling}=");
            words.extend(
                typed.iter().filter(|it| it.to_string_lossy().starts_with(&joined)).cloned(),
            );
        }
    }
    words
}

/// A failure only means that nothing is offered.
fn look_up(names: Names, start: &str, common: Common) -> Option<Vec<String>> {
    block_on(async { tokio::time::timeout(TIMEOUT, read_names(names, start, common)).await? }).ok()
}

async fn read_names(names: Names, start: &str, common: Common) -> Result<Vec<String>> {
    let open = || Session::open(common.clone());
    let list = async |session: &Session, collection, prefix: &str| {
        let name = |object: AnyObject| Some(format!("{prefix}{}", object.meta()?.name));
        session.view_all(&collection, name).await
    };
    Ok(match names {
        Names::Contexts => context_names(common.connection.kubeconfig.as_deref())?,
        Names::Namespaces => list(&open()?, Collection::all(Resource::NAMESPACES), "").await?,
        Names::StorageClasses => {
            list(&open()?, Collection::all(Resource::STORAGE_CLASSES), "").await?
        }
        Names::Classes => {
            let session = open()?;
            list(&session, Collection::all(session.class_resource().await?), "").await?
        }
        Names::Targets => {
            let session = open()?;
            let prefix = if start.starts_with("pvc/") { "pvc/" } else { "" };
            let claims = list(&session, session.every(Resource::CLAIMS), prefix).await?;
            [
                claims,
                list(&session, session.every(Resource::STATEFUL_SETS), "sts/")
                    .await
                    .unwrap_or_default(),
            ]
            .concat()
        }
    })
}
