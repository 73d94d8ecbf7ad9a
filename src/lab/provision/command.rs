//! `csi-lab provision`, which runs beside the mock plugin in the guest.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;

use super::provisioner::Provisioner;
use super::volumes::Volumes;
use crate::csi::Address;
use crate::lab::plane::connect;

#[derive(clap::Args)]
pub struct Args {
    #[arg(long)]
    kubeconfig: PathBuf,
    #[arg(long)]
    name: String,
    #[arg(long)]
    csi_address: Address,
}

pub(crate) async fn run(args: Args) -> Result<ExitCode> {
    let client = connect(&args.kubeconfig).await?;
    let volumes = Volumes::new(args.csi_address, Default::default());
    match Provisioner::new(client, &args.name, "v1", &volumes).serve().await {}
}
