//! Code generated from `proto/csi.proto`.

use std::fmt;

include!(concat!(env!("OUT_DIR"), "/csi.v1.rs"));

/// Prints the type's name alone, for messages that can hold secrets.
macro_rules! opaque_debug {
    ($($message:ty),*) => {$(
        impl fmt::Debug for $message {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_struct(stringify!($message)).finish_non_exhaustive()
            }
        }
    )*};
}

opaque_debug!(
    ControllerModifyVolumeRequest,
    ControllerExpandVolumeRequest,
    CreateVolumeRequest,
    DeleteVolumeRequest,
    NodeExpandVolumeRequest,
    volume_capability::MountVolume
);
