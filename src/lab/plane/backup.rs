//! Backs up etcd, and restores it under a new API server.
