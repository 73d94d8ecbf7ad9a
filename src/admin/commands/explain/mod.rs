//! `explain`: a claim's past, its next step, its charges and the ways out.

mod autoscaling;
mod class_forecast;
mod class_ways;
mod declared;
mod facts;
mod forecast;
mod next;
mod past;
mod recent;
mod run;
mod size_forecast;
mod size_ways;
mod way;

pub(crate) use run::{Args, run};
