//! Every way of reaching the API server, and the ways in which it goes away.
