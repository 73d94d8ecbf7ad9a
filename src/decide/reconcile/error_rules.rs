//! What a cloud driver's error means where its code does not tell.

use std::time::Duration;

use crate::decide::call::Code::{
    self, FailedPrecondition, Internal, InvalidArgument, ResourceExhausted, Unknown,
};
use crate::decide::call::Failure;

/// The longest wait that a rule, or a time stored on a claim, can ask for.
pub const LONGEST_COOLDOWN: Duration = Duration::from_hours(24);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Meaning {
    /// The backend takes no more calls for the moment.
    Throttled,
    /// This volume was changed too recently, and can be again in about this long.
    CoolingDown(Duration),
    OutOfQuota,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ErrorRule {
    /// `None` for any code.
    pub code: Option<Code>,
    pub message_contains: String,
    /// `None` turns off the later rules for such an error.
    pub meaning: Option<Meaning>,
}

/// The meaning that the first matching rule gives.
pub fn meaning(rules: &[ErrorRule], failure: &Failure) -> Option<Meaning> {
    let matches = |rule: &&ErrorRule| {
        rule.code.is_none_or(|code| code == failure.code)
            && failure.message.contains(&rule.message_contains)
    };
    rules.iter().find(matches)?.meaning
}

const fn cooling_down(minutes: u64) -> Meaning {
    Meaning::CoolingDown(Duration::from_mins(minutes))
}

type Row = (&'static [Code], &'static str, Meaning);

const AWS_EBS: &[Row] = &[
    (&[Internal], "VolumeModificationRateExceeded", cooling_down(60)),
    (&[Internal], "in OPTIMIZING state", cooling_down(10)),
    (&[Internal], "IncorrectModificationState", cooling_down(10)),
    (&[Internal], "RequestLimitExceeded", Meaning::Throttled),
    (&[ResourceExhausted, Internal], "(resource exhausted)", Meaning::OutOfQuota),
];

/// This driver answers every backend error of a modification with Unknown.
const GCE_PD: &[Row] = &[
    (&[ResourceExhausted, Unknown], "QUOTA_EXCEEDED", Meaning::OutOfQuota),
    (&[ResourceExhausted, Unknown], "RATE_LIMIT_EXCEEDED", Meaning::Throttled),
    (&[ResourceExhausted, Unknown], "RESOURCE_OPERATION_RATE_EXCEEDED", Meaning::Throttled),
    (&[InvalidArgument, Unknown], "due to being rate limited", cooling_down(10)),
    (&[InvalidArgument, Unknown], "ongoing mutation", cooling_down(5)),
];

const AZURE_DISK: &[Row] = &[
    (&[Internal], "TooManyRequests", Meaning::Throttled),
    (&[Internal], "client throttled", Meaning::Throttled),
];

const ALIBABA_DISK: &[Row] = &[
    (&[FailedPrecondition], "DiskInCoolingPeriod", cooling_down(10)),
    (&[FailedPrecondition], "ModifyingDiskCategoryLimitExceed", cooling_down(10)),
    (&[Internal], "Throttling", Meaning::Throttled),
];

/// The rules that ship for this driver.
pub fn built_in(driver: &str) -> impl Iterator<Item = ErrorRule> {
    let rows = match driver {
        "ebs.csi.aws.com" => AWS_EBS,
        "pd.csi.storage.gke.io" => GCE_PD,
        "disk.csi.azure.com" => AZURE_DISK,
        "diskplugin.csi.alibabacloud.com" => ALIBABA_DISK,
        _ => &[],
    };
    rows.iter().flat_map(|&(codes, text, meaning)| {
        codes.iter().map(move |&code| ErrorRule {
            code: Some(code),
            message_contains: text.into(),
            meaning: Some(meaning),
        })
    })
}
