//! Whatever a mutating webhook does to our writes, there is no tight loop.

use crate::decide::call::Code::Internal;
use crate::decide::call::{Kind, Origin};
use crate::decide::objects::claim::{Claim, Resize};
use crate::decide::objects::condition::{Condition, Reason};
use crate::decide::reconcile::effect::{Goal, Reply};
use crate::harness::kubelet::Kubelet;
use crate::harness::scenario::Scenario;
use crate::harness::{Pv, failure, gi};

fn each_condition(claim: &mut Claim, change: fn(Condition) -> Condition) {
    claim.conditions = claim.conditions.iter().cloned().map(change).collect();
}

/// Asks for a class and a size, and plays driver and kubelet for ten minutes. The first calls fail.
fn play(s: &mut Scenario) -> usize {
    s.harness.set(|setting| setting.config.annotate_fs_resize = true);
    s.ask("missing").edit(|claim| (claim.spec, claim.request) = (Some("a".into()), gi(2)));
    for second in 0..600 {
        for kind in Kind::BOTH {
            let reply = match s.harness.flights[kind].as_ref().map(|flight| &flight.goal) {
                None => continue,
                Some(Goal::Size(size)) => Reply::AwaitsNode(*size),
                Some(_) => Reply::Modified,
            };
            let failure = failure(Internal, Origin::Driver);
            s.answer(kind, if second == 0 { Err(failure) } else { Ok(reply) });
        }
        if let Some(step) = Kubelet::next(s.claim(), &s.harness.volume.stored.view) {
            s.kubelet(step);
        }
        s.pass(1);
    }
    s.effects().split(' ').count()
}

#[test]
fn a_claim_settles_whatever_becomes_of_its_conditions_annotations_or_recovery_fields() {
    let webhooks: [fn(&Claim, &mut Claim); 7] = [
        |_, new| {
            each_condition(new, |it| Condition {
                message: format!("[team] {}", it.message).into(),
                ..it
            })
        },
        |_, new| {
            each_condition(new, |it| Condition { reason: Reason::Other("Reviewed".into()), ..it })
        },
        |_, new| each_condition(new, |it| Condition { probed: None, changed: None, ..it }),
        |_, new| new.conditions = Default::default(),
        |_, new| new.node_expansion_not_required = true,
        |_, new| (new.allocated, new.resize) = (None, Resize::None),
        |_, new| new.resize = Resize::None,
    ];
    for (number, webhook) in webhooks.into_iter().enumerate() {
        let mut s = Scenario::new(None);
        s.harness.claim_webhook = webhook;
        let effects = play(&mut s);
        assert_eq!(
            (s.status(), s.claim().capacity),
            ("Settled, current a".into(), gi(2)),
            "{number}"
        );
        assert!(effects < 25, "{number}: {effects}");
    }
}

#[test]
fn a_field_that_is_never_stored_is_reported_and_backed_off_from() {
    let on_claim: [fn(&Claim, &mut Claim); 4] = [
        |old, new| new.modification = old.modification.clone(),
        |old, new| new.current = old.current.clone(),
        |_, new| new.capacity = gi(7),
        |old, new| *new = old.clone(),
    ];
    let on_volume: [fn(&Pv, &mut Pv); 2] = [
        |old, new| new.view.capacity = old.view.capacity,
        |_, new| new.view.pre_resize_capacity = Some(gi(1)),
    ];
    let claims = on_claim.map(|webhook| (webhook, (|_, _| {}) as fn(&Pv, &mut Pv)));
    let volumes = on_volume.map(|webhook| ((|_, _| {}) as fn(&Claim, &mut Claim), webhook));
    for (number, webhooks) in claims.into_iter().chain(volumes).enumerate() {
        let mut s = Scenario::new(None);
        (s.harness.claim_webhook, s.harness.volume_webhook) = webhooks;
        let effects = play(&mut s);
        assert!(effects < 70, "{number}: {effects}");
        let is_told =
            s.events.iter().any(|event| event.message.contains("The API server refused: it d"));
        assert!(is_told || s.claim().is_at_rest(), "{number}: {:?}", s.events);
    }
}

#[test]
fn a_controller_that_keeps_undoing_a_write_is_reported_and_backed_off_from() {
    let mut s = Scenario::new(None);
    s.ask("missing");
    for _ in 0..100 {
        s.edit(|claim| claim.conditions = Default::default());
    }
    assert!(s.effects().split(' ').count() < 12);
    assert!(s.events.last().unwrap().message.contains("keeps undoing our changes to the PVC"));
}
