//! Tells a code that the driver sent from one that tonic made up.
//!
//! tonic reports a closed socket as UNKNOWN, a cut reply as INTERNAL and an oversized one as
//! OUT_OF_RANGE. Read as the driver's words, each would lift a pin while the call still runs.

use std::error::Error;
use std::sync::{Arc, OnceLock};

use http::{HeaderMap, Request, Response};
use http_body_util::BodyExt;
use hyper::client::conn::http2::SendRequest;
use tonic::body::Body;

use super::retry_info::retry_delay;
use crate::decide::call::{CallError, Code, Failure, Origin};

/// Notes the `grpc-status` that really arrived for one call.
#[derive(Clone, Default)]
pub struct StatusRecorder {
    sent_by_driver: Arc<OnceLock<CallError>>,
}

impl StatusRecorder {
    pub async fn send(
        self,
        mut sender: SendRequest<Body>,
        request: Request<Body>,
    ) -> hyper::Result<Response<Body>> {
        sender.ready().await?;
        let mut response = sender.send_request(request).await?;
        note_status(response.headers_mut(), &self.sent_by_driver);
        Ok(response.map(|body| {
            Body::new(body.map_frame(move |mut frame| {
                if let Some(trailers) = frame.trailers_mut() {
                    note_status(trailers, &self.sent_by_driver);
                }
                frame
            }))
        }))
    }

    /// The driver's own failure if it sent one, else tonic's account of what went wrong.
    pub fn explain(&self, status: &tonic::Status) -> CallError {
        if let Some(error) = self.sent_by_driver.get() {
            return error.clone();
        }
        let (code, message) = match status.source() {
            // grpc-go, and so external-resizer, calls a broken connection UNAVAILABLE.
            Some(cause) => (Code::Unavailable, format!("no answer from the driver: {cause}")),
            None => (
                Code::from_number(status.code() as usize).unwrap_or(Code::Unknown),
                format!("no usable answer from the driver: {}", status.message()),
            ),
        };
        Failure { code, origin: Origin::Local, message: message.into() }.into()
    }
}

fn note_status(headers: &mut HeaderMap, seen: &OnceLock<CallError>) {
    // The details are taken out of the headers, as tonic panics if they are not base64.
    let details = headers.remove("grpc-status-details-bin");
    let number = headers.get("grpc-status").and_then(|value| value.to_str().ok()?.parse().ok());
    let Some(number @ 1..) = number else { return };
    let encoded = headers.get("grpc-message").map_or(&[][..], |value| value.as_bytes());
    let failure = Failure {
        code: Code::from_number(number).unwrap_or(Code::Unknown),
        origin: Origin::Driver,
        message: percent_encoding::percent_decode(encoded).decode_utf8_lossy().into(),
    };
    let retry_delay = details.and_then(|details| retry_delay(details.as_bytes()));
    seen.get_or_init(|| CallError { retry_delay, ..failure.into() });
}
