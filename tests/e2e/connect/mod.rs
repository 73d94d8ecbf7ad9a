//! Reaching the API server: every kind of kubeconfig, proxies, and a control plane that fails.

mod case;
mod certificates;
mod credentials;
mod front;
mod kubeconfigs;
mod outages;
mod proxies;
mod tunnel;
