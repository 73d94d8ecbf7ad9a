//! `csi-lab mock`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use tokio::sync::mpsc;

use super::args::ScriptArgs;
use super::cloud::Cloud;
use super::event::Event;
use super::options::{Capability, Options};
use super::plugin::Plugin;
use crate::csi::Address;
use crate::lab::input;
use crate::lab::load::Output;
use crate::signals::StopSignals;
use crate::text::printable;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The unix socket to listen on: a path or a unix:// URL
    #[arg(long, value_name = "SOCKET")]
    csi_address: Address,
    /// The driver's name [default: mock.csi.example.com, or the name that goes with --like]
    #[arg(long)]
    name: Option<String>,
    /// What the driver offers, separated by commas
    #[arg(long, value_name = "LIST", value_delimiter = ',', num_args = 0..)]
    #[arg(default_value = "modify,expand,create-delete")]
    capabilities: Vec<Capability>,
    /// The node's id in NodeGetInfo [default: that call is UNIMPLEMENTED]
    #[arg(long, value_name = "ID")]
    node_id: Option<String>,
    /// A topology segment in NodeGetInfo; repeatable
    #[arg(long, value_name = "KEY=VALUE", value_parser = input::parse_pair, requires = "node_id")]
    topology: Vec<(String, String)>,
    /// Keep real volumes in this folder, and mount them; for the guest of `up --node`
    #[arg(long, value_name = "FOLDER", hide = true)]
    disks: Option<PathBuf>,
    #[command(flatten)]
    script: ScriptArgs,
    /// How to print the calls
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Output,
}

pub(crate) async fn run(args: Args) -> Result<ExitCode> {
    let script = args.script.read()?.unwrap_or_default();
    let usual_name = args.script.like.map_or("mock.csi.example.com", Cloud::driver_name);
    let name = args.name.unwrap_or(usual_name.into());
    let mut signals = StopSignals::listen()?;

    let (events, mut unprinted) = mpsc::unbounded_channel();
    let address = args.csi_address;
    events.send(Event::Listening { name: name.clone(), address: address.to_string() })?;
    let options = Options {
        name,
        capabilities: args.capabilities,
        node_id: args.node_id,
        topology: args.topology.into_iter().collect(),
        disks: args.disks,
    };
    let plugin = Plugin::start_reporting(address.path(), options, script, Some(events)).await?;
    loop {
        tokio::select! {
            biased;
            () = signals.next() => break,
            Some(event) = unprinted.recv() => print(&event, args.output)?,
        }
    }
    plugin.stop().await;
    while let Ok(event) = unprinted.try_recv() {
        print(&event, args.output)?;
    }
    Ok(ExitCode::SUCCESS)
}

fn print(event: &Event, output: Output) -> Result<()> {
    match output {
        Output::Text => say!("{}", printable(&event.to_string())),
        Output::Json => say!("{}", serde_json::to_string(event)?),
    }
    Ok(())
}
