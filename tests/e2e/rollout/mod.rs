//! `kubectl vac` on StatefulSets and fleets.
