//! The checks: what each expects, and what its failure would do to a claim.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Check {
    Capability,
    Modify,
    ModifyRepeat,
    DeadlineRepeat,
    Concurrent,
    MissingId,
    BadKey,
    BadKeyRepeat,
    BadValue,
    BadValueRepeat,
    Expand,
    ExpandRepeat,
    UnknownVolume,
    ErrorMessages,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    Pass,
    /// What the driver did instead.
    Fail(String),
    /// Why the check could not be made.
    Skip(String),
}

impl Check {
    pub const BEFORE_DELETION: [Self; 12] = [
        Self::Capability,
        Self::Modify,
        Self::ModifyRepeat,
        Self::DeadlineRepeat,
        Self::Concurrent,
        Self::MissingId,
        Self::BadKey,
        Self::BadKeyRepeat,
        Self::BadValue,
        Self::BadValueRepeat,
        Self::Expand,
        Self::ExpandRepeat,
    ];
    pub const AFTER_DELETION: [Self; 2] = [Self::UnknownVolume, Self::ErrorMessages];

    pub fn name(self) -> &'static str {
        match self {
            Self::Capability => "capability",
            Self::Modify => "modify",
            Self::ModifyRepeat => "modify-repeat",
            Self::DeadlineRepeat => "deadline-repeat",
            Self::Concurrent => "concurrent",
            Self::MissingId => "missing-id",
            Self::BadKey => "bad-key",
            Self::BadKeyRepeat => "bad-key-repeat",
            Self::BadValue => "bad-value",
            Self::BadValueRepeat => "bad-value-repeat",
            Self::Expand => "expand",
            Self::ExpandRepeat => "expand-repeat",
            Self::UnknownVolume => "unknown-volume",
            Self::ErrorMessages => "error-messages",
        }
    }

    pub fn expectation(self) -> &'static str {
        match self {
            Self::Capability => "the controller offers MODIFY_VOLUME",
            Self::Modify => "valid parameters give OK",
            Self::ModifyRepeat => "the same call gives OK again",
            Self::DeadlineRepeat => "a repeat after a missed deadline ends in OK",
            Self::Concurrent => "calls at the same time give OK or ABORTED",
            Self::MissingId => "no volume id gives INVALID_ARGUMENT",
            Self::BadKey => "an unknown key gives INVALID_ARGUMENT",
            Self::BadValue => "a bad value gives INVALID_ARGUMENT",
            Self::BadKeyRepeat => "the same key is refused again",
            Self::BadValueRepeat => "the same value is refused again",
            Self::Expand => "an expansion replies with at least the size asked",
            Self::ExpandRepeat => "the same expansion replies with that size again",
            Self::UnknownVolume => "an unknown volume gives NOT_FOUND",
            Self::ErrorMessages => "every error has a message",
        }
    }

    pub fn consequence(self) -> &'static str {
        match self {
            Self::Capability => {
                "A change of class is never applied, and the claim does not say why."
            }
            Self::Modify => {
                "The claim never reaches this class, and quota charges it for the old class too."
            }
            Self::ModifyRepeat => {
                "After a restart or a lost answer the sidecar repeats the call, and a claim whose \
                 volume has changed never settles."
            }
            Self::DeadlineRepeat => {
                "A slow change is reported as failed while it goes on, so another class can \
                 overtake it and quota charges for the wrong one."
            }
            Self::Concurrent => {
                "A retry that meets an earlier call is taken for a definite answer, so another \
                 class can overtake the call that is still running."
            }
            Self::MissingId => {
                "A malformed request is retried for ever, or its claim settles with no volume \
                 changed."
            }
            Self::BadKey | Self::BadValue => {
                "On OK, the claim settles and is charged for a class that its volume lacks. On \
                 any other code, it is retried for ever and never shown as Infeasible."
            }
            Self::BadKeyRepeat | Self::BadValueRepeat => {
                "The sidecar retries Infeasible claims, so this one later settles at a class that \
                 was refused, or falls back to InProgress."
            }
            Self::Expand => "The claim keeps its old size, shows an error and is retried.",
            Self::ExpandRepeat => {
                "After a restart or a lost answer the sidecar repeats the call, and a claim whose \
                 volume has grown never shows its new size."
            }
            Self::UnknownVolume => {
                "A claim whose volume is gone settles as if it had changed, or shows a cause that \
                 misleads its admin."
            }
            Self::ErrorMessages => "The claim's condition and events give a code and no cause.",
        }
    }
}
