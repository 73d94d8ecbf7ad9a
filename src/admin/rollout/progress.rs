//! Shows a rollout as it goes: live on a terminal, as plain lines in a pipe.

use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};

use super::plan::member::{Member, Outcome, Progress};
use crate::admin::output::console::{BAD, BUSY, Console, GOOD, PLAIN, wrap};

const BAR: &str = "{spinner} [{bar:20}] {pos}/{len} {elapsed}{msg}";
const MOST_SHOWN_LIVE: usize = 5;

pub struct Display<'a> {
    console: &'a Console,
    bar: Option<ProgressBar>,
    /// What was last said of each member.
    said: Vec<Option<Progress>>,
    paused: Option<String>,
}

impl<'a> Display<'a> {
    pub fn new(fleet: &[Member], console: &'a Console) -> Self {
        let bar = console.start_bar(total(fleet));
        if let Some((bar, style)) = bar.as_ref().zip(ProgressStyle::with_template(BAR).ok()) {
            bar.set_style(style.progress_chars("=> "));
            bar.enable_steady_tick(Duration::from_millis(200));
        }
        let old_news = |it: &Member| (!it.outcome().is_in_flight()).then(|| it.progress.clone());
        Self { console, bar, said: fleet.iter().map(old_news).collect(), paused: None }
    }

    /// Returns whether anything was news.
    pub fn show(&mut self, fleet: &[Member], paused: Option<String>) -> bool {
        let done = fleet.iter().filter(|member| member.outcome().is_done()).count();
        let mut is_news = false;
        for (member, said) in fleet.iter().zip(&mut self.said) {
            if said.as_ref() == Some(&member.progress) {
                continue;
            }
            (*said, is_news) = (Some(member.progress.clone()), true);
            let style = match member.outcome() {
                Outcome::Arrived => GOOD,
                Outcome::Failed => BAD,
                Outcome::Retrying => BUSY,
                Outcome::UnderWay if self.bar.is_some() && !member.progress.is_stuck => continue,
                _ => PLAIN,
            };
            self.console.styled(style, &format!("[{done}/{}] {member}", total(fleet)));
        }
        let paused = paused.map(|why| format!("Paused: {why}."));
        match &self.bar {
            Some(bar) => {
                bar.set_position(done as u64);
                bar.set_message(self.live_lines(fleet, paused.as_deref()));
            }
            None if paused != self.paused => paused.iter().for_each(|it| self.console.line(it)),
            None => {}
        }
        self.paused = paused;
        is_news
    }

    pub fn is_paused(&self) -> bool {
        self.paused.is_some()
    }

    fn live_lines(&self, fleet: &[Member], paused: Option<&str>) -> String {
        let mut in_flight = fleet.iter().filter(|member| member.outcome().is_in_flight());
        let mut lines: Vec<_> =
            in_flight.by_ref().take(MOST_SHOWN_LIVE).map(|member| format!("  {member}")).collect();
        lines.extend(Some(in_flight.count()).filter(|&n| n > 0).map(|n| format!("  and {n} more")));
        lines.extend(paused.map(String::from));
        let wrapped = lines.iter().flat_map(|line| wrap(line, self.console.width()));
        wrapped.flat_map(|line| ["\n".into(), line]).collect()
    }
}

impl Drop for Display<'_> {
    fn drop(&mut self) {
        let Some(bar) = &self.bar else { return };
        bar.finish_and_clear();
        self.paused.iter().for_each(|why| self.console.line(why));
    }
}

fn total(fleet: &[Member]) -> usize {
    fleet.iter().filter(|member| member.outcome() != Outcome::Skipped).count()
}
