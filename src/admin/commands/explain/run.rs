//! Gathers what there is to know of the claims, and prints an explanation of each.

use anyhow::Result;
use serde_json::{Value, json};

use super::autoscaling::{self, Autoscaling};
use super::facts::{Facts, SidecarFlags};
use super::next::Next;
use super::recent::{self, RecentChange};
use super::way::{self, Way};
use super::{class_forecast, class_ways, declared, past, size_forecast, size_ways};
use crate::admin::access::reads;
use crate::admin::access::session::{Session, if_permitted, now};
use crate::admin::access::{selection, sets};
use crate::admin::args::common::Format;
use crate::admin::args::targets::Targets;
use crate::admin::commands::answers::for_each_claim;
use crate::admin::exit::Exit;
use crate::admin::objects::charges::{Quota, names};
use crate::admin::objects::leader::Leader;
use crate::admin::objects::record::Record;
use crate::admin::objects::statefulset::StatefulSet;
use crate::admin::output::console::{BOLD, Console, style_of};
use crate::admin::words::{size, span};
use crate::cluster::patch::rfc3339;
use crate::cluster::request::Resource;
use crate::decide::Name;
use crate::decide::call::PerKind;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    sidecar: SidecarFlags,
    #[command(flatten)]
    pub targets: Targets,
}

struct Explanation<'a> {
    facts: Facts<'a>,
    class: Next,
    size: Option<Next>,
    /// `None` if they may not be read.
    quotas: Option<&'a [Quota]>,
    set: Option<&'a StatefulSet>,
    recent: Vec<RecentChange>,
    autoscaling: Option<&'a Autoscaling>,
}

pub(crate) async fn run(args: Args, session: &Session, console: &Console) -> Result<Exit> {
    let filter = selection::resolve(&args.targets, session).await?;
    let mut records = selection::at_least_one(&filter, session).await?;
    let events = reads::add_reports(session, &mut records).await;
    if_permitted(events, console, "the sidecar's warnings are not shown")?;
    let records: Vec<_> = records.iter().collect();
    let backings = reads::backings(session, &records).await;
    let backings = if_permitted(backings, console, "the volume is taken to be a CSI volume")?;
    let class_resource = session.client.class_resource().await?;
    let classes = match class_resource {
        Some(resource) => reads::classes(session, resource).await.map(|(classes, _)| classes),
        None => Ok(Default::default()),
    };
    let classes = if_permitted(classes, console, "classes are taken to be as the claim reports")?;
    let quotas = session.around(records.iter().map(|record| &record.key), Resource::QUOTAS);
    let quotas = reads::class_quotas(session, &quotas).await;
    let quotas = if_permitted(quotas, console, "the quotas that count it are not named")?;
    let growing = records.iter().filter(|it| it.growth().is_some()).map(|it| &it.key);
    let pods = reads::pods(session, &session.around(growing, Resource::PODS)).await;
    let pods = if_permitted(pods, console, "the pods that use it are not named")?;
    let leases = match records.iter().find(|record| record.state().is_unsettled()) {
        Some(record) => reads::leases(session, &record.key.namespace).await,
        None => Ok(Vec::new()),
    };
    let leases = if_permitted(leases, console, "nothing is known of the sidecar")?;
    let autoscaling = autoscaling::read(session, &records, console).await?;
    let sets = sets::owning(&records, &filter, session).await?;
    let mut recent = recent::read(&records, session, console).await?;

    let mut answers = Vec::new();
    for (index, record) in records.iter().enumerate() {
        let mut facts = Facts {
            record,
            backing: backings.as_ref().and_then(|all| all.get(index)),
            classes: classes.as_ref(),
            class_resource,
            pods: pods.as_ref(),
            leaders: PerKind::default(),
            flags: args.sidecar,
            now: now(),
        };
        let (driver, leases) = (facts.driver(), leases.as_deref().unwrap_or_default());
        facts.leaders = PerKind::from_fn(|kind| Leader::find(leases, &driver, kind, facts.now));
        let (class, size) = (class_forecast::forecast(&facts), size_forecast::forecast(&facts));
        let (quotas, autoscaling) = (quotas.as_deref(), autoscaling.get(&record.key));
        let set = sets.iter().find(|set| set.replica_of(record).is_some());
        let recent = recent.remove(&record.key).unwrap_or_default();
        let explanation = Explanation { facts, class, size, set, recent, quotas, autoscaling };
        if !console.is_for_a_program() {
            if index > 0 {
                console.line("");
            }
            explanation.print(session, console);
        } else if !console.is(Format::Name) {
            answers.push(explanation.to_json(session));
        }
    }
    let warnings = sets.iter().flat_map(|set| sets::warnings(set, &records, session));
    warnings.for_each(|warning| console.note(warning));
    console.claim_names(records.iter().map(|record| &record.key));
    console.answer(|| for_each_claim(&args.targets, answers));
    Ok(Exit::Done)
}

impl Explanation<'_> {
    fn ways(&self) -> Vec<Way> {
        let facts = &self.facts;
        if !facts.record.state().is_unsettled() {
            return Vec::new();
        }
        let mut ways = Vec::from_iter(way::check_sidecar(facts));
        if self.size.iter().chain([&self.class]).any(Next::is_hurried_by_retry) {
            ways.extend(way::retry(facts));
        }
        ways.extend(class_ways::find(facts, &self.class));
        ways.extend(self.size.iter().flat_map(|next| size_ways::find(facts, next)));
        ways.push(way::events(facts));
        match self.set {
            Some(set) => declared::redirect(ways, facts.record, set),
            None => ways,
        }
    }

    /// Each charged class, the fields that name it, and the quotas that count it.
    fn charges(&self) -> impl Iterator<Item = (&Name, Vec<&str>, Option<Vec<&str>>)> {
        let record = self.facts.record;
        record.charged_classes().into_iter().map(move |class| {
            let fields = record.class_fields().filter(|(_, named)| *named == class);
            let quotas = self.quotas.map(|all| names(all, |it| it.counts_through(record, class)));
            (class, fields.map(|(field, _)| field).collect(), quotas)
        })
    }

    fn charge_lines(&self) -> Vec<String> {
        let record = self.facts.record;
        let line = |(class, fields, quotas): (&Name, Vec<&str>, Option<Vec<&str>>)| {
            let quotas = match quotas.as_deref() {
                None => String::new(),
                Some([]) => ", in no quota".into(),
                Some(quotas) => format!(", in quota {}", quotas.join(", ")),
            };
            format!("{class}, as {}{quotas}", fields.join(" and "))
        };
        let mut lines: Vec<_> = self.charges().map(line).collect();
        lines.extend(record.lone_target().map(|class| {
            format!("A target stays charged because the volume may have received some of {class}.")
        }));
        if record.charged_bytes() > record.claim.request {
            let charged = size(record.charged_bytes());
            lines.push(format!("{charged} of storage, as that much was sent to the driver"));
        }
        lines
    }

    fn print(&self, session: &Session, console: &Console) {
        let (facts, record) = (&self.facts, self.facts.record);
        let Record { key, claim, target, .. } = record;
        let age = record.since().map(|since| format!(" for {}", span(facts.now.since(since))));
        let heading = format!("{key}: {}{}", record.state(), age.unwrap_or_default());
        console.styled(style_of(record.state()), &heading);
        let [requested, current, target] =
            [&claim.spec, &claim.current, target].map(|class| class.as_deref().unwrap_or("none"));
        console
            .line(&format!("  class: requested {requested}, current {current}, target {target}"));
        let [request, capacity] = [claim.request, claim.capacity].map(size);
        console.line(&format!("  size: requested {request}, capacity {capacity}"));

        let title = |title| {
            console.line("");
            console.styled(BOLD, title);
        };
        let section = |name, lines: Vec<String>| {
            if !lines.is_empty() {
                title(name);
            }
            lines.iter().for_each(|line| console.line(&format!("  {line}")));
        };
        let class = record.class_state().is_unsettled().then_some(&self.class);
        let next = class.into_iter().chain(&self.size).map(|next| next.summary.clone());
        let leaders = past::leaders(facts).into_iter().map(|it| past::of_leader(it, facts));
        section("What happened", past::happened(facts));
        section("Recent changes", self.recent.iter().map(|it| it.line(facts.now)).collect());
        let declared =
            |set: &StatefulSet| Some(format!("{} {}", set.key, set.declaration().describe()?));
        section("StatefulSet", self.set.and_then(declared).into_iter().collect());
        section("Sidecar", leaders.collect());
        section("What the sidecar does next", next.collect());
        section(
            "Autoscaling",
            self.autoscaling.iter().flat_map(|it| it.lines(record, facts.now)).collect(),
        );
        section("Charged", self.charge_lines());
        for (index, way) in self.ways().iter().enumerate() {
            if index == 0 {
                title("Ways out");
            }
            let command = way.command(session, &key.namespace);
            console.line(&format!(
                "  {}{}",
                way.summary,
                if command.is_some() { ':' } else { '.' }
            ));
            command.iter().for_each(|command| console.command(&format!("    {command}")));
        }
        section("Assumed", past::assumptions(facts));
    }

    fn to_json(&self, session: &Session) -> Value {
        let (facts, record) = (&self.facts, self.facts.record);
        let charges = self.charges().map(|(class, through, quotas)| {
            json!({"class": &**class, "through": through, "quotas": quotas})
        });
        let ways = self.ways();
        let ways = ways.iter().map(|way| way.to_json(session, &record.key.namespace));
        let leaders = past::leaders(facts).into_iter().map(|leader| {
            json!({
                "lease": leader.lease.to_string(),
                "holder": leader.holder,
                "renewed": leader.renewed.and_then(rfc3339),
                "alive": leader.is_alive,
                "hasDriver": leader.has_driver,
                "settings": leader.settings,
            })
        });
        json!({
            "claim": record.to_json(),
            "happened": past::happened(facts),
            "recentChanges": self.recent.iter().map(RecentChange::to_json).collect::<Value>(),
            "statefulSet": self.set.and_then(StatefulSet::rollout_json),
            "sidecars": leaders.collect::<Value>(),
            "next": self.class.to_json(),
            "nextForSize": self.size.as_ref().map(Next::to_json),
            "charges": charges.collect::<Value>(),
            "autoscaling": self.autoscaling.map(|it| it.to_json(record, facts.now)),
            "waysOut": ways.collect::<Value>(),
            "assumptions": past::assumptions(facts),
        })
    }
}
