//! What a claim's status says, in one line.

use k8s_openapi::api::core::v1::PersistentVolumeClaimStatus as Status;

use super::fixtures::Claim;

const MODIFY_CONDITIONS: [&str; 2] = ["ModifyingVolume", "ModifyVolumeError"];
const RESIZE_CONDITIONS: [&str; 4] =
    ["Resizing", "FileSystemResizePending", "ControllerResizeError", "NodeResizeError"];

/// `Settled current=a`, or `InProgress target=b current=- ModifyingVolume:Applying`.
pub fn class_state(claim: &Claim) -> String {
    let status = claim.status.clone().unwrap_or_default();
    let mut words = vec![match &status.modify_volume_status {
        None => "Settled".into(),
        Some(change) => {
            format!(
                "{} target={}",
                change.status,
                or_dash(&change.target_volume_attributes_class_name)
            )
        }
    }];
    words.push(format!("current={}", or_dash(&status.current_volume_attributes_class_name)));
    for kind in MODIFY_CONDITIONS {
        words.extend(reason(&status, kind).map(|reason| format!("{kind}:{}", or_dash(reason))));
    }
    words.join(" ")
}

/// `Settled allocated=- capacity=1Gi`, or
/// `NodeResizePending allocated=2Gi capacity=1Gi Resizing FileSystemResizePending`.
pub fn size_state(claim: &Claim) -> String {
    let status = claim.status.clone().unwrap_or_default();
    let state = status.allocated_resource_statuses.as_ref().and_then(|all| all.get("storage"));
    let mut words = vec![state.map_or("Settled", String::as_str).to_owned()];
    for (name, sizes) in
        [("allocated", &status.allocated_resources), ("capacity", &status.capacity)]
    {
        let size = sizes.as_ref().and_then(|sizes| sizes.get("storage"));
        words.push(format!("{name}={}", size.map_or("-", |size| &size.0)));
    }
    let present = RESIZE_CONDITIONS.into_iter().filter(|kind| reason(&status, kind).is_some());
    words.extend(present.map(String::from));
    words.join(" ")
}

/// The message of the condition of type `kind`, if the claim has that condition.
pub fn message(claim: &Claim, kind: &str) -> Option<String> {
    let mut conditions = claim.status.as_ref()?.conditions.iter().flatten();
    Some(conditions.find(|condition| condition.type_ == kind)?.message.clone().unwrap_or_default())
}

fn reason<'a>(status: &'a Status, kind: &str) -> Option<&'a Option<String>> {
    status.conditions.iter().flatten().find(|it| it.type_ == kind).map(|it| &it.reason)
}

fn or_dash(name: &Option<String>) -> &str {
    name.as_deref().filter(|name| !name.is_empty()).unwrap_or("-")
}
