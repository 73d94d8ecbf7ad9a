//! `repair`: mends what `--update-template` has left in a StatefulSet, and changes no claim.

use anyhow::{Result, bail};
use serde_json::json;

use super::plan::templates::Update;
use super::replace::{Replacer, Resumed};
use super::stop::Stop;
use crate::admin::access::selection;
use crate::admin::access::session::Session;
use crate::admin::args::targets::{Target, TargetKind, apply_leading_kind};
use crate::admin::exit::Exit;
use crate::admin::objects::history::ANNOTATION;
use crate::admin::output::console::Console;

#[derive(clap::Args)]
pub struct RepairArgs {
    /// [NAMESPACE/]sts/NAME
    #[arg(value_name = "TARGET", required = true)]
    named: Vec<Target>,
    /// Do not ask first
    #[arg(short, long)]
    yes: bool,
}

pub(crate) async fn repair(
    mut args: RepairArgs,
    session: &Session,
    console: &Console,
) -> Result<Exit> {
    apply_leading_kind(&mut args.named);
    let key = match &args.named[..] {
        [target] if target.kind() == TargetKind::Set => &selection::key_of(target, session),
        _ => bail!("repair needs one StatefulSet, as sts/NAME"),
    };
    let replacer = Replacer { set: key, session, console };
    let outcome = mend(&replacer, args.yes, &mut Stop::listen()?).await?;
    match &outcome {
        Resumed::Nothing => console.line(&format!("StatefulSet {key} needs no repair.")),
        Resumed::Finished => console.line(&format!("StatefulSet {key} is repaired.")),
        Resumed::Refused(why) => console.aside(&format!("refused: {why}")),
    }
    let refusal = if let Resumed::Refused(why) = &outcome { Some(why) } else { None };
    console
        .answer(|| json!({"repaired": matches!(outcome, Resumed::Finished), "refusal": refusal}));
    Ok(if refusal.is_some() { Exit::Failed } else { Exit::Done })
}

async fn mend(replacer: &Replacer<'_>, is_confirmed: bool, stop: &mut Stop) -> Result<Resumed> {
    let Replacer { set: key, session, console } = *replacer;
    let resumed = replacer.resume(is_confirmed, stop).await?;
    if let Resumed::Refused(_) = resumed {
        return Ok(resumed);
    }
    let set = stop.cancel(selection::set(key, session)).await?;
    if !set.has_history_in_templates() {
        stop.cancel(replacer.discard_backup()).await?;
        return Ok(resumed);
    }
    console.line(&format!(
        "StatefulSet {key} is deleted and created again, without the annotation {ANNOTATION} in \
         its templates. Its pods keep running."
    ));
    if !is_confirmed && let Some(why) = stop.cancel(console.objection("Go ahead?")).await? {
        return Ok(Resumed::Refused(why.into()));
    }
    let failure = replacer.replace(&Update { set: &set, edits: Vec::new() }, stop).await?;
    Ok(failure.map_or(Resumed::Finished, Resumed::Refused))
}
