//! The exit codes.

pub const HELP: &str = "\
Exit codes:
  0  done, or nothing to do
  1  a change was refused or failed
  2  could not run: a wrong argument, a missing claim or permission, no cluster
  3  claims are still unsettled: a rollout stopped waiting, or
     `status --exit-code` found some";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Done = 0,
    Failed = 1,
    CouldNotRun = 2,
    Unsettled = 3,
}
