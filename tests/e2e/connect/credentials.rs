//! Tokens, impersonation and exec plugins.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::case::{self, Case, file};
use crate::world::*;

const VERSION: &str = "client.authentication.k8s.io/v1";

/// Prints the file that it is given, and notes each run beside it.
const PLUGIN: &str = r#"echo "$KUBERNETES_EXEC_INFO" >> "$ANSWER.runs"; exec /bin/cat "$ANSWER""#;

fn answer(status: Value) -> String {
    json!({"apiVersion": VERSION, "kind": "ExecCredential", "status": status}).to_string()
}

/// A user whose plugin gives `status`, and the file that holds the answer.
pub fn plugin(world: &World, status: Value) -> (Value, PathBuf) {
    let answer = file(world, answer(status));
    let exec = json!({
        "apiVersion": VERSION,
        "command": "/bin/sh",
        "args": ["-c", PLUGIN],
        "env": [{"name": "ANSWER", "value": answer}],
        "interactiveMode": "IfAvailable",
        "provideClusterInfo": true,
    });
    (json!({"exec": exec}), answer)
}

/// What the plugin was told in each run.
pub fn runs(answer: &Path) -> Vec<Value> {
    let runs = fs::read_to_string(answer.with_added_extension("runs")).unwrap_or_default();
    serde_json::Deserializer::from_str(&runs).into_iter().map(Result::unwrap).collect()
}

#[tokio::test]
async fn a_token_is_taken_from_wherever_kubectl_takes_it() {
    let world = case::world(World::setup()).await;
    let (token, with) = (&world.account.token, |user| Case::new(&world).user(user));
    let user = json!({"token": "stale", "tokenFile": file(&world, format!("{token}\r\n\r\n"))});
    with(user).works("a token file beside a token").await;
    with(json!({"tokenFile": file(&world, format!("{token}\n"))})).works("only a file").await;
    with(json!({"tokenFile": "gone"})).fails("cannot read tokenFile").await;
    with(json!({"tokenFile": file(&world, format!("{token}\nmore"))})).fails("line break").await;
    with(json!({"token": "wrong"})).fails("Unauthorized").await;

    let provider = |name: &str, token: &str| {
        let issuer = format!("https://{}", world.plane.address());
        let config = json!({"id-token": token, "client-id": "any", "idp-issuer-url": issuer});
        with(json!({"auth-provider": {"name": name, "config": config}}))
    };
    provider("oidc", token).works("an id-token").await;
    provider("oidc", "expired").fails("only kubectl renews it").await;
    provider("gcp", token).fails("use an exec plugin").await;
}

#[tokio::test]
async fn a_user_can_be_impersonated() {
    let world = case::world(World::setup()).await;
    let admin: Value =
        serde_json::from_slice(&fs::read(world.plane.kubeconfig()).unwrap()).unwrap();
    let mut user = admin["users"][0]["user"].clone();
    user["as-groups"] = json!(["one", "two"]);
    Case::new(&world).user(user.clone()).fails("needs a user too").await;
    user["as"] = json!("nobody");
    user["as-uid"] = json!("7");
    user["as-user-extra"] = json!({"example.com/reason": ["a", "b"]});
    let nobody = Case::new(&world).user(user);
    nobody.fails("permission").await;
    let flag = format!("--as={}", world.account.user());
    for flags in [[flag.as_str()], ["--as-group=system:masters"]] {
        assert_eq!((nobody.kubectl(&flags).await, nobody.vac(&flags).await), (Ok(()), Ok(())));
    }
}

#[tokio::test]
async fn a_plugin_runs_once_and_is_told_what_kubectl_tells_it() {
    let world = case::world(World::setup()).await;
    let soon = jiff::Timestamp::now() + std::time::Duration::from_secs(55);
    let (user, answer) = plugin(
        &world,
        json!({"token": world.account.token, "expirationTimestamp": soon.to_string()}),
    );
    let extensions = json!([{"name": "client.authentication.k8s.io/exec", "extension": {"a": 1}}]);
    let case = Case::new(&world).user(user.clone()).cluster("extensions", extensions);
    assert_eq!(case.vac(&[]).await, Ok(()));
    assert_eq!(runs(&answer).len(), 1);
    case.sidecar().until_ready().await;
    assert_eq!(runs(&answer).len(), 2);
    assert_eq!(case.kubectl(&[]).await, Ok(()));
    assert_eq!(runs(&answer).first(), runs(&answer).last());

    let altered = |field: &str, value: Value| {
        let mut user = user.clone();
        user["exec"][field] = value;
        user["exec"]["installHint"] = json!("Get it\nfrom us");
        Case::new(&world).user(user)
    };
    let leaky = format!("echo {}; exit 3", world.account.token);
    altered("args", json!(["-c", leaky])).fails("exit status: 3").await;
    altered("args", json!(["-c", "echo words"])).fails("did not print an ExecCredential").await;
    altered("command", json!("no-such-plugin")).fails("not installed. Get it from us").await;
    altered("interactiveMode", json!("Always")).fails("not a terminal").await;
    let mut overruled = altered("command", json!("no-such-plugin"));
    overruled.kubeconfig["users"][0]["user"]["token"] = json!(world.account.token);
    overruled.works("a token beside a plugin").await;
}

#[tokio::test]
async fn a_refused_or_expired_credential_is_renewed() {
    let world = case::world(World::setup()).await;
    let token = &world.account.token;
    let token_file = file(&world, "revoked");
    let (revoked, first) = plugin(&world, json!({"token": "revoked"}));
    let sidecars = [json!({"tokenFile": token_file}), revoked]
        .map(|user| Case::new(&world).user(user).sidecar());
    for sidecar in &sidecars {
        sidecar.until_logged("Unauthorized").await;
    }
    fs::write(token_file, token).unwrap();
    fs::write(first, answer(json!({"token": token}))).unwrap();
    for sidecar in sidecars {
        sidecar.until_ready().await;
    }

    let past = "2020-01-01T00:00:00Z";
    let (expired, second) = plugin(&world, json!({"token": token, "expirationTimestamp": past}));
    assert_eq!(Case::new(&world).user(expired).vac(&[]).await, Ok(()));
    assert!(runs(&second).len() > 1);
}

/// Waits until the log says of each cache that it cannot be watched for this `cause`.
async fn until_each_watch_fails(sidecar: &Replica, cause: &str) {
    for resource in ["persistentvolumeclaims", "persistentvolumes", "volumeattributesclasses"] {
        let names = |line: &str| line.contains(&format!("={resource}")) && line.contains(cause);
        until(resource, || async { sidecar.log() }, |log| log.lines().any(names)).await;
    }
}

#[tokio::test]
async fn a_refusal_that_follows_an_outage_is_logged_too() {
    let world = case::world(World::setup()).await;
    let proxy = world.new_proxy().await;
    proxy.cut();
    let case = Case::new(&world).cluster("server", format!("https://{}", proxy.address()));
    let sidecar = case.user(json!({"token": "revoked"})).sidecar();
    until_each_watch_fails(&sidecar, "no answer").await;
    proxy.restore();
    until_each_watch_fails(&sidecar, "Unauthorized").await;
}

/// After a 401, the API server closes the connection on which other requests wait.
#[tokio::test]
async fn a_refusal_is_not_taken_for_an_outage() {
    let world = case::world(World::setup()).await;
    let case = Case::new(&world).user(json!({"token": "revoked"}));
    for sidecar in [(); 8].map(|()| case.sidecar()) {
        until_each_watch_fails(&sidecar, "Unauthorized").await;
        assert!(!sidecar.log().contains("no answer"), "{}", sidecar.log());
    }
}
