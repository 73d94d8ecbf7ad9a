//! The trailer `grpc-status-details-bin`, in which a driver can say when to call again.

use std::time::Duration;

use http::{HeaderMap, HeaderValue};
use prost::Message;
use tonic::metadata::MetadataMap;

#[derive(Clone, Copy, Debug)]
pub enum RetryInfo {
    Delay(Duration),
    /// Base64 of bytes that are no protobuf message.
    Malformed,
    NotBase64,
}

/// `google.rpc.Status`.
#[derive(Message)]
struct Status {
    #[prost(int32, tag = "1")]
    code: i32,
    #[prost(string, tag = "2")]
    message: String,
    #[prost(message, repeated, tag = "3")]
    details: Vec<Any>,
}

/// A `google.protobuf.Any` that holds a `google.rpc.RetryInfo`.
#[derive(Message)]
struct Any {
    #[prost(string, tag = "1")]
    type_url: String,
    #[prost(message, tag = "2")]
    value: Option<Retry>,
}

#[derive(Message)]
struct Retry {
    #[prost(message, tag = "1")]
    retry_delay: Option<Delay>,
}

#[derive(Message)]
struct Delay {
    #[prost(uint64, tag = "1")]
    seconds: u64,
    #[prost(uint32, tag = "2")]
    nanos: u32,
}

impl RetryInfo {
    pub fn status(self, code: tonic::Code, message: String) -> tonic::Status {
        let details = match self {
            Self::Delay(delay) => {
                let delay = Delay { seconds: delay.as_secs(), nanos: delay.subsec_nanos() };
                let details = vec![Any {
                    type_url: "type.googleapis.com/google.rpc.RetryInfo".into(),
                    value: Some(Retry { retry_delay: Some(delay) }),
                }];
                Status { code: code.into(), message: message.clone(), details }.encode_to_vec()
            }
            Self::Malformed => vec![0x1a, 0x7f, 0xff],
            Self::NotBase64 => {
                let mut headers = HeaderMap::new();
                headers.insert("grpc-status-details-bin", HeaderValue::from_static("!no base64!"));
                let metadata = MetadataMap::from_headers(headers);
                return tonic::Status::with_metadata(code, message, metadata);
            }
        };
        tonic::Status::with_details(code, message, details.into())
    }
}
