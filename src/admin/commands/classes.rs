//! `classes`: each VolumeAttributesClass, what uses it, and how much more quota allows.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use crate::admin::access::reads;
use crate::admin::access::session::{Session, if_permitted};
use crate::admin::exit::Exit;
use crate::admin::objects::charges::Room;
use crate::admin::objects::parameters;
use crate::admin::objects::record::Record;
use crate::admin::output::console::{BAD, BUSY, Console, PLAIN};
use crate::admin::output::table::{Parts, Row, Table, or_dash};
use crate::admin::words::{claims, list, short_size};
use crate::cluster::request::Resource;
use crate::cluster::watch::Collection;
use crate::cluster::wire::{AnyObject, Object};
use crate::decide::Name;
use crate::decide::objects::claim::Key;
use crate::decide::objects::quantity::Bytes;
use crate::decide::objects::volume::{Class, Classes};

struct Line<'a> {
    name: &'a Name,
    class: &'a Class,
    is_deleted: bool,
    /// The number of claims that are charged to the class, and their bytes. `None` if claims may
    /// not be read.
    usage: Option<(usize, Bytes)>,
    room: Room,
}

pub(crate) async fn run(session: &Session, console: &Console) -> Result<Exit> {
    let resource = session.class_resource().await?;
    let (classes, deleted) =
        reads::classes(session, resource).await.context("cannot list classes")?;
    let selected = Collection { namespace: None, ..session.selected(resource) };
    let name = |class: AnyObject| Some(Name::from(&*class.meta()?.name));
    let selected = session.view_all(&selected, name).await.context("cannot list classes")?;
    let records = session.claims(&session.every(Resource::CLAIMS)).await;
    let records = if_permitted(records, console, "claims are not counted")?;
    let quotas = reads::class_quotas(session, &[session.every(Resource::QUOTAS)]).await;
    let quotas = if_permitted(quotas, console, "the quota that is left is not shown")?;

    let line = |name| {
        let (name, class) = classes.get_key_value::<Name>(name)?;
        let usage = records.as_deref().map(|records| usage(name, records));
        let room = Room::of(name, quotas.as_deref().unwrap_or_default());
        Some(Line { name, class, is_deleted: deleted.contains(name), usage, room })
    };
    let lines: Vec<_> = selected.iter().filter_map(line).collect();
    if lines.is_empty() {
        console.note(match &session.flags.selector {
            Some(labels) => format!("-l {labels} matches no VolumeAttributesClass"),
            None => "there is no VolumeAttributesClass".into(),
        });
    } else if !console.is_for_a_program() {
        let titles = ["NAME", "DRIVER", "CLAIMS", "STORAGE", "CLAIMS-LEFT", "STORAGE-LEFT"];
        let parts = Parts { namespaces: false, ..session.table_parts([]) };
        let rows = lines.iter().map(|line| line.row(&classes));
        Table::print(console, parts, Row::titles(&titles, "PARAMETERS"), rows);
    }
    for line in &lines {
        parameters::warning(line.name, &classes).into_iter().for_each(|it| console.note(it));
        if line.is_deleted {
            console.note(format!("class {} is being deleted", line.name));
        }
    }
    if session.scope().is_none() && lines.iter().any(|line| line.room != Room::default()) {
        console.note("what is left is the least that any namespace has; see `quota -A`".into());
    }
    if let Some(records) = &records {
        note_other_claims(records, &classes, session, console).await;
    }
    let keys: Vec<_> =
        lines.iter().map(|line| Key { name: line.name.clone(), ..Key::default() }).collect();
    console.names("volumeattributesclass.storage.k8s.io", &keys);
    let all = || lines.iter().map(|line| line.to_json(&classes)).collect::<Value>();
    console.answer(|| json!({"classes": all()}));
    Ok(Exit::Done)
}

fn usage(class: &Name, records: &[Record]) -> (usize, Bytes) {
    let charged = records.iter().filter(|it| it.class_fields().any(|(_, named)| named == class));
    let sizes: Vec<_> = charged.map(|record| record.charged_bytes().0).collect();
    (sizes.len(), Bytes(sizes.into_iter().fold(0, u64::saturating_add)))
}

/// Accounts for the claims that no row of the table counts.
async fn note_other_claims(
    records: &[Record],
    classes: &Classes,
    session: &Session,
    console: &Console,
) {
    let place = session.place();
    if records.is_empty() {
        let usual = format!("there are no claims {place}");
        console.note(session.why_empty(session.scope(), usual).await);
    }
    let named: BTreeSet<_> = records.iter().flat_map(Record::charged_classes).collect();
    let missing = list(named.into_iter().filter(|class| !classes.contains_key(*class)));
    if !missing.is_empty() {
        console.note(format!("claims {place} name classes that do not exist: {missing}"));
    }
    let bare = records.iter().filter(|record| record.has_no_class()).count();
    if bare > 0 {
        console.note(format!("no class is set on {}; see `status --no-class`", claims(bare)));
    }
}

impl Line<'_> {
    fn row(&self, classes: &Classes) -> Row {
        let cells = [
            String::new(),
            self.name.to_string(),
            self.class.driver.to_string(),
            or_dash(self.usage.map(|(count, _)| count)),
            or_dash(self.usage.map(|(_, bytes)| short_size(bytes))),
            or_dash(self.room.claims),
            or_dash(self.room.bytes.map(|bytes| short_size(Bytes(bytes)))),
        ];
        let style = if self.is_deleted || [self.room.claims, self.room.bytes].contains(&Some(0)) {
            BAD
        } else if parameters::omitted(self.name, classes).is_empty() {
            PLAIN
        } else {
            BUSY
        };
        let pairs = self.class.parameters.iter().map(|(key, value)| format!("{key}={value}"));
        Row { remark: pairs.collect::<Vec<_>>().join(" "), ..Row::new(style, cells) }
    }

    fn to_json(&self, classes: &Classes) -> Value {
        json!({
            "name": &**self.name,
            "driver": &*self.class.driver,
            "parameters": self.class.parameters,
            "omits": parameters::omitted(self.name, classes),
            "deleted": self.is_deleted,
            "claims": self.usage.map(|(count, _)| count),
            "bytes": self.usage.map(|(_, bytes)| bytes.0),
            "claimsLeft": self.room.claims,
            "bytesLeft": self.room.bytes,
        })
    }
}
