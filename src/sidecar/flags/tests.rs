use super::cli::Cli;
use super::settings::*;
use crate::cluster::limiter::Rate;
use crate::daemon::flags::LeaseName;
use crate::decide::backoff::Backoff;
use crate::decide::call::PerKind;
use crate::decide::reconcile::config::{Config, Quota, Recovery};
use clap::CommandFactory;
use std::ffi::OsString;
use std::time::Duration;

fn parse(line: &str) -> Result<Settings, clap::Error> {
    Settings::parse(line.split_whitespace().map(OsString::from).collect())
}

fn settings(line: &str) -> Settings {
    parse(line).unwrap_or_else(|error| panic!("{line}: {error}"))
}

const SECOND: Duration = Duration::from_secs(1);

#[test]
fn defaults() {
    let plain = settings("");
    assert_eq!(plain.csi_address.to_string(), "/run/csi/socket");
    assert_eq!(
        (plain.timeout, plain.workers, plain.resync_period),
        (10 * SECOND, 10, Some(600 * SECOND))
    );
    assert_eq!((plain.api_rate, plain.election, plain.endpoint), (None, None, None));
    let enabled = PerKind { modify: true, expand: true };
    let on = Config {
        enabled,
        annotate_fs_resize: true,
        handle_in_use_error: true,
        ..Config::default()
    };
    assert_eq!(plain.config, on);
    assert_eq!(plain.config.backoff, Backoff { start: SECOND, max: 300 * SECOND });

    let election = settings("-leader-election").election.unwrap();
    let config = election.config;
    let times = [config.lease_duration, config.renew_deadline, config.retry_period];
    assert_eq!(times, [15 * SECOND, 10 * SECOND, 5 * SECOND]);
    assert_eq!(election.lease_name, LeaseName::Prefix("external-resizer"));
    assert!(config.release_on_exit);
}

#[test]
fn a_value_is_read_in_all_four_spellings_and_the_last_one_wins() {
    for line in
        ["-timeout=1m50s", "--timeout=110s", "-timeout 110000ms", "--timeout 1s --timeout 1m50s"]
    {
        assert_eq!(settings(line).timeout, 110 * SECOND, "{line}");
    }
    for line in ["-v=5", "--v=5", "-v 5", "--v 2 -v=5"] {
        assert_eq!(settings(line).verbosity, 5, "{line}");
    }
    for address in ["/csi/a.sock", "unix:///csi/a.sock", "unix:/csi/a.sock"] {
        assert_eq!(
            settings(&format!("-csi-address {address}")).csi_address.to_string(),
            "/csi/a.sock"
        );
    }
    assert_eq!(settings("-kubeconfig -odd-name").kubeconfig, Some("-odd-name".into()));
}

#[test]
fn timeout_overrides_the_timeout_of_each_kind_only_if_it_is_given() {
    for (line, seconds, has_ignored) in [
        ("", [10, 10, 10], false),
        ("-timeout=1m", [60, 60, 60], false),
        ("-modify-timeout=30m", [10, 1800, 10], false),
        ("-modify-timeout=1s -resize-timeout 5m", [10, 1, 300], false),
        ("-timeout=10s -resize-timeout=5m", [10, 10, 10], true),
    ] {
        let Settings { timeout, call_timeouts, has_ignored_timeout, .. } = settings(line);
        let all = [timeout, call_timeouts.modify, call_timeouts.expand].map(|it| it.as_secs());
        assert_eq!((all, has_ignored_timeout), (seconds, has_ignored), "{line}");
    }
}

#[test]
fn a_switch_takes_a_value_only_after_an_equals_sign() {
    for on in ["", "=true", "=True", "=TRUE", "=1", "=t", "=false -strict-quota"] {
        assert_eq!(
            settings(&format!("-strict-quota{on} -v 1")).config.quota,
            Quota::Strict,
            "{on}"
        );
    }
    for off in ["=false", "=False", "=0", "=F"] {
        assert!(!settings(&format!("--handle-volume-inuse-error{off}")).config.handle_in_use_error);
    }
    let both = settings("--extra-modify-metadata --serialize-volume-operations");
    assert!(both.extra_modify_metadata && both.config.serialize_calls);
}

#[test]
fn empty_values_mean_the_default() {
    let line = "-kubeconfig= -master= -http-endpoint= -metrics-address= -feature-gates= \
                -csi-address= -metrics-path= -error-rules= \
                -leader-election-namespace= -leader-election-labels= -leader-election";
    assert_eq!(settings(line), settings("-leader-election"));
    assert_eq!(settings("-http-endpoint=:1 -metrics-path="), settings("-http-endpoint=:1"));
}

#[test]
fn go_runtime_flags_are_taken_and_change_nothing() {
    let line = "-automaxprocs --vmodule=a*=4,b=2 -log-flush-frequency 5s --log-json-split-stream=true \
                --log-json-info-buffer-size=64Ki -log-text-split-stream -log-text-info-buffer-size 0 -version=false";
    assert_eq!(settings(line), settings(""));
}

#[test]
fn gates_add_up_over_repeats_and_unknown_ones_are_set_aside() {
    let line = "-leader-election -feature-gates=AnnotateFsResize=false,Future=true,VolumeAttributesClass=false \
                -feature-gates RecoverVolumeExpansionFailure=False,VolumeAttributesClass=true,ReleaseLeaderElectionOnExit=0";
    let gated = settings(line);
    assert_eq!((gated.config.annotate_fs_resize, gated.config.recovery), (false, Recovery::Off));
    assert!(gated.config.enabled.modify && !gated.election.unwrap().config.release_on_exit);
    assert_eq!(gated.unknown_gates, ["Future"]);
}

#[test]
fn a_rate_limit_applies_only_when_given() {
    let rate = |line| settings(line).api_rate;
    assert_eq!(
        rate("-kube-api-qps=25.0 -kube-api-burst=100"),
        Some(Rate { per_second: 25.0, burst: 100 })
    );
    assert_eq!(rate("-kube-api-qps 5"), Some(Rate { per_second: 5.0, burst: 10 }));
    assert_eq!(
        [rate("-kube-api-burst=9"), rate("-kube-api-qps -1"), rate("-kube-api-qps=0")],
        [None; 3]
    );
}

#[test]
fn listen_addresses() {
    let forms = [
        (":8000", None),
        ("0.0.0.0:8000", Some("0.0.0.0")),
        ("localhost:8000", Some("localhost")),
        ("[::1]:8000", Some("::1")),
    ];
    for (text, host) in forms {
        for flag in ["http-endpoint", "metrics-address"] {
            let address = settings(&format!("--{flag}={text}")).endpoint.unwrap().address;
            assert_eq!((address.host.as_deref(), address.port), (host, 8000));
            assert_eq!(address.to_string(), text);
        }
    }
}

#[test]
fn the_lease_can_be_named_and_labelled() {
    let election = |more: &str| settings(&format!("-leader-election {more}")).election.unwrap();
    assert_eq!(election("-expand=false").lease_name, LeaseName::Prefix("csi-modifier"));
    assert_eq!(
        election("-leader-election-lease-name=own").lease_name,
        LeaseName::Given("own".into())
    );
    let labels = election("-leader-election-labels=role:leader,app:csi").labels;
    assert_eq!(labels, [("role".into(), "leader".into()), ("app".into(), "csi".into())].into());
}

#[test]
fn a_senseless_command_line_is_refused_by_name() {
    let cases = [
        ("-no-such-flag", "no-such-flag"),
        ("-workers=0", "workers"),
        ("-workers", "workers"),
        ("-timeout -1s", "timeout"),
        ("-timeout=", "timeout"),
        ("-modify-timeout=0", "modify-timeout"),
        ("-resize-timeout=10", "resize-timeout"),
        ("-timeout=10", "timeout"),
        ("-timeout=9999999h", "timeout"),
        ("-retry-interval-start=0s", "retry-interval-start"),
        ("-resync-period=-5m", "resync-period"),
        ("-kube-api-qps=NaN", "kube-api-qps"),
        ("-kube-api-burst=0", "kube-api-burst"),
        ("-leader-election=maybe", "leader-election"),
        ("-leader-election false", "false"),
        ("-leader-election-renew-deadline=15s", "lease-duration"),
        ("-leader-election-renew-deadline=6s", "retry-period"),
        ("-leader-election-labels=a=b", "leader-election-labels"),
        ("-http-endpoint=:1 -metrics-address=:2", "metrics-address"),
        ("-http-endpoint=8080", "http-endpoint"),
        ("-http-endpoint=:99999", "http-endpoint"),
        ("-metrics-path=metrics", "metrics-path"),
        ("-feature-gates=AnnotateFsResize", "feature-gates"),
        ("-error-rules=/no/such/file", "error-rules /no/such/file: cannot read"),
        ("-error-rules=/dev/zero", "larger than 256 KiB"),
        ("-logging-format=xml", "logging-format"),
        ("-csi-address=tcp://localhost:1", "TCP is not served"),
        ("-csi-address=localhost:9000", "TCP is not served"),
        ("-csi-address=[::1]:9000", "TCP is not served"),
        ("-csi-address=:9000", "TCP is not served"),
        ("-csi-address=unix-abstract:csi", "TCP is not served"),
        ("-expand=false -feature-gates=VolumeAttributesClass=false", "nothing to do"),
    ];
    for (line, name) in cases {
        let error = parse(line).expect_err(line);
        let first_line = error.to_string().lines().next().unwrap().to_owned();
        assert!(error.use_stderr() && first_line.contains(name), "{line}: {error}");
    }
}

#[test]
fn every_flag_is_in_the_manual() {
    let manual = include_str!("../../../docs/flags.md");
    for arg in Cli::command().get_arguments() {
        let name = format!("`--{}`", arg.get_long().unwrap());
        assert!(manual.contains(&name), "docs/flags.md lacks {name}");
    }
}
