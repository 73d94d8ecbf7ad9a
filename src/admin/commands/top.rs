//! `top`: how full the claims are.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use futures::{StreamExt, stream};
use serde_json::{Value, json};

use crate::admin::access::policies::{self, OptedIn};
use crate::admin::access::selection;
use crate::admin::access::session::{Session, now};
use crate::admin::args::common::Format;
use crate::admin::args::targets::Targets;
use crate::admin::exit::Exit;
use crate::admin::objects::record::Record;
use crate::admin::output::console::{BAD, BUSY, Console, PLAIN};
use crate::admin::output::table::{Row, Table, or_dash};
use crate::admin::words::span;
use crate::cluster::error::ApiError;
use crate::cluster::patch::rfc3339;
use crate::cluster::request::{ApiRequest, Resource, Verb};
use crate::cluster::usage::{PodVolume, Prometheus, SUMMARY_DEADLINE, SUMMARY_PATH, read_summary};
use crate::cluster::watch::Collection;
use crate::cluster::wire::{self, Object};
use crate::cluster::{usage, views};
use crate::decide::Name;
use crate::decide::autoscale::usage::{Reading, Sample, Usage};
use crate::decide::objects::claim::{Key, Uid};
use crate::decide::objects::quantity::Bytes;

const NODE_PROXY: Resource = Resource { subresource: Some("proxy"), ..Resource::NODES };
const NODES_AT_ONCE: usize = 32;
/// A slower rise says nothing.
const LONGEST_FORECAST: Duration = Duration::from_secs(365 * 24 * 3600);

#[derive(clap::Args)]
pub struct Args {
    /// Ask this Prometheus, and show the time until full
    #[arg(long, value_name = "URL")]
    prometheus_url: Option<String>,
    #[command(flatten)]
    pub targets: Targets,
}

/// A pod that has a claim mounted.
struct User {
    claim: Key,
    pod: String,
    uid: Uid,
    node: Name,
}

#[derive(Clone, Default)]
struct Figures {
    /// Those of all pods that use the claim, the one that has reported first.
    nodes: Vec<Name>,
    sample: Option<Sample>,
    /// Bytes a second.
    rate: Option<f64>,
    is_unreadable: bool,
}

struct Line<'a> {
    record: &'a Record,
    figures: Figures,
    usage: Option<Usage>,
    opted_in: Option<&'a OptedIn>,
}

pub(crate) async fn run(args: Args, session: &Session, console: &Console) -> Result<Exit> {
    let prometheus = args.prometheus_url.as_deref().map(Prometheus::new).transpose()?;
    let filter = selection::resolve(&args.targets, session).await?;
    let records = selection::claims(&filter, session, |_| None).await?;
    if records.is_empty() {
        console.note(selection::why_none(&filter, session).await);
    }
    let records: Vec<_> = records.iter().collect();
    let mut figures: HashMap<_, _> =
        records.iter().map(|record| (record.key.clone(), Figures::default())).collect();
    let users = users(&figures, session).await.context("cannot list pods")?;
    for user in &users {
        figures.entry(user.claim.clone()).or_default().nodes.push(user.node.clone());
    }
    match &prometheus {
        Some(prometheus) => ask_prometheus(prometheus, &mut figures).await?,
        None => ask_nodes(&users, &mut figures, session, console).await?,
    }
    let policies = policies::read(session, &records, Some(console)).await?;
    let mut lines = Vec::new();
    for record in records {
        let figures = figures.remove(&record.key).unwrap_or_default();
        let usage = figures.sample.and_then(|sample| sample.usage());
        lines.push(Line { record, figures, usage, opted_in: policies.get(&record.key) });
    }
    lines.sort_by(|a, b| a.least_free().total_cmp(&b.least_free()));
    if !lines.is_empty() && !console.is_for_a_program() {
        print(&lines, prometheus.is_some(), session, console);
    }
    console.claim_names(lines.iter().map(|line| &line.record.key));
    console.answer(|| json!({"claims": lines.iter().map(Line::to_json).collect::<Value>()}));
    Ok(Exit::Done)
}

async fn users(claims: &HashMap<Key, Figures>, session: &Session) -> Result<Vec<User>, ApiError> {
    let view = |pod: wire::Pod| {
        let (meta, node) = (pod.meta()?, Name::from(&*pod.spec.as_ref()?.node_name));
        let namespace = Name::from(&*meta.namespace);
        let keys = views::claims_of(&pod).into_iter();
        let keys = keys.map(|name| Key { namespace: namespace.clone(), name });
        let user = |claim| User {
            claim,
            pod: meta.name.clone(),
            uid: (*meta.uid).into(),
            node: node.clone(),
        };
        Some(keys.filter(|key| claims.contains_key(key)).map(user).collect::<Vec<_>>())
    };
    let mut users = Vec::new();
    for pods in session.around(claims.keys(), Resource::PODS) {
        let selector = Some(("fieldSelector", usage::PODS_ON_NODES.into()));
        let found = session.view_all(&Collection { selector, ..pods }, view).await?;
        users.extend(found.into_iter().flatten());
    }
    Ok(users)
}

async fn ask_nodes(
    users: &[User],
    figures: &mut HashMap<Key, Figures>,
    session: &Session,
    console: &Console,
) -> Result<()> {
    let mut by_node = BTreeMap::<&Name, Vec<&User>>::new();
    users.iter().for_each(|user| by_node.entry(&user.node).or_default().push(user));
    let reads = stream::iter(&by_node)
        .map(async |(node, users)| (node, users, ask_node(node, session).await));
    let (mut reads, mut failures) =
        (std::pin::pin!(reads.buffer_unordered(NODES_AT_ONCE)), Vec::new());
    while let Some((node, users, answer)) = reads.next().await {
        for user in users {
            let figures = figures.entry(user.claim.clone()).or_default();
            let is_its =
                |it: &&PodVolume| it.claim == user.claim && it.is_of_pod(&user.pod, &user.uid);
            figures.is_unreadable |= answer.is_err();
            if let Some(volume) = answer.iter().flatten().find(is_its) {
                figures.offer(volume.sample, Some(node));
            }
        }
        let Err(error) = answer else { continue };
        if let Some(ApiError::Forbidden(_)) = error.downcast_ref() {
            bail!("{error}; --prometheus-url needs no such right");
        }
        failures.push(format!("cannot read node {node}: {error:#}"));
    }
    if let Some(first) = failures.first()
        && failures.len() == by_node.len()
    {
        bail!("{first}");
    }
    failures.into_iter().for_each(|failure| console.note(failure));
    Ok(())
}

async fn ask_node(node: &str, session: &Session) -> Result<Vec<PodVolume>> {
    let request = ApiRequest::new(Verb::Get, NODE_PROXY, None, Some(node)).below(SUMMARY_PATH);
    let request = request.accept_json().once();
    let read = async { read_summary(session.client.stream(&request).await?).await };
    tokio::time::timeout(SUMMARY_DEADLINE, read).await.ok().context("it does not answer in time")?
}

async fn ask_prometheus(
    prometheus: &Prometheus,
    figures: &mut HashMap<Key, Figures>,
) -> Result<()> {
    let (samples, rates) = (prometheus.samples().await?, prometheus.rates().await?);
    let is_of_node = |labels: &usage::Labels, figures: &Figures| {
        figures.nodes.iter().any(|node| labels.may_be_from(node))
    };
    for (labels, sample) in samples {
        if let Some(figures) = figures.get_mut(&labels.claim())
            && is_of_node(&labels, figures)
            && figures.offer(sample, None)
        {
            figures.rate = rates.get(&labels).copied();
        }
    }
    Ok(())
}

impl Figures {
    /// Keeps the newest sample, and tells if that is this one.
    fn offer(&mut self, sample: Sample, node: Option<&Name>) -> bool {
        let is_newest = self.sample.is_none_or(|kept| kept.time < sample.time);
        if is_newest {
            self.sample = Some(sample);
            self.nodes.sort_by_key(|known| Some(known) != node);
        }
        is_newest
    }
}

fn print(lines: &[Line], has_rates: bool, session: &Session, console: &Console) {
    let mut titles = vec!["NAME", "SIZE", "USED", "FREE", "USE%", "INODES%", "LIMIT"];
    titles.extend(has_rates.then_some("FULL IN"));
    if console.is(Format::Wide) {
        titles.extend(["NODE", "AGE"]);
    }
    let parts = session.table_parts(lines.iter().map(|line| &line.record.key));
    let rows = lines.iter().map(|line| line.row(has_rates, console));
    Table::print(console, parts, Row::titles(&titles, ""), rows);
}

impl Line<'_> {
    /// The free share of space or of inodes. Claims without figures come last.
    fn least_free(&self) -> f64 {
        self.usage.map_or(f64::INFINITY, |usage| {
            usage.free_share().min(usage.inodes.map_or(1.0, |inodes| inodes.free_share()))
        })
    }

    fn until_full(&self) -> Option<Duration> {
        let seconds = self.usage?.available.0 as f64 / self.figures.rate?;
        Duration::try_from_secs_f64(seconds).ok().filter(|time| *time < LONGEST_FORECAST)
    }

    fn remark(&self) -> Option<String> {
        let why = match (&self.figures, self.usage) {
            (Figures { sample: Some(sample), .. }, Some(_)) => return self.objection(*sample),
            (Figures { nodes, .. }, _) if nodes.is_empty() => "no pod uses it",
            (Figures { sample: Some(_), .. }, _) => "a raw block volume, or incomplete figures",
            (Figures { is_unreadable: true, .. }, _) => "its node cannot be read",
            (Figures { .. }, _) => "no figures are reported for it",
        };
        Some(why.into())
    }

    /// Why `pvc-autoscaler` would not act on these figures.
    fn objection(&self, sample: Sample) -> Option<String> {
        let claim = &self.record.claim;
        let size = claim.capacity..=claim.capacity.max(claim.request);
        match Reading::Sample(sample).check(&size, now()) {
            Err(doubt) => Some(format!("doubtful figures: {doubt}")),
            Ok(_) => Some(self.opted_in?.policy.as_ref().err()?.to_string()),
        }
    }

    fn limit(&self) -> Option<Bytes> {
        Some(self.opted_in?.policy.as_ref().ok()?.max_size)
    }

    fn row(&self, has_rates: bool, console: &Console) -> Row {
        let (key, usage) = (&self.record.key, self.usage);
        let percent = |free: f64| format!("{:.0}%", 100.0 * (1.0 - free).max(0.0));
        let mut cells = vec![
            key.namespace.to_string(),
            key.name.to_string(),
            self.record.claim.capacity.rounded(),
            or_dash(usage.map(|it| it.used.rounded())),
            or_dash(usage.map(|it| it.available.rounded())),
            or_dash(usage.map(|it| percent(it.free_share()))),
            or_dash(usage.and_then(|it| it.inodes).map(|it| percent(it.free_share()))),
            or_dash(self.limit().map(|limit| limit.rounded())),
        ];
        cells.extend(has_rates.then(|| or_dash(self.until_full().map(span))));
        if console.is(Format::Wide) {
            cells.push(or_dash(self.figures.nodes.first()));
            cells.push(or_dash(usage.map(|it| span(now().since(it.time)))));
        }
        let style = match self.least_free() {
            ..0.1 => BAD,
            ..0.2 => BUSY,
            _ => PLAIN,
        };
        Row { style, cells, remark: self.remark().unwrap_or_default() }
    }

    fn to_json(&self) -> Value {
        let (key, usage) = (&self.record.key, self.usage);
        let inodes = usage.and_then(|usage| usage.inodes);
        json!({
            "namespace": &*key.namespace,
            "name": &*key.name,
            "capacityBytes": self.record.claim.capacity.0,
            "fileSystemBytes": usage.map(|it| it.total.0),
            "usedBytes": usage.map(|it| it.used.0),
            "availableBytes": usage.map(|it| it.available.0),
            "inodes": inodes.map(|it| it.total),
            "inodesFree": inodes.map(|it| it.free),
            "maxSizeBytes": self.limit().map(|limit| limit.0),
            "secondsUntilFull": self.until_full().map(|time| time.as_secs()),
            "node": self.figures.nodes.first().map(|node| &**node),
            "time": usage.and_then(|it| rfc3339(it.time)),
            "remark": self.remark(),
        })
    }
}
