//! How a request to the API server can fail.

use std::error::Error;

use http::StatusCode;

use super::request::Rule;
use crate::decide::reconcile::effect::RequestError;
use crate::text::{cut, printable};

const LONGEST_MESSAGE: usize = 1024;

/// Every message is one printable line.
#[derive(Clone, Debug, thiserror::Error)]
pub enum ApiError {
    #[error("no permission to {0}")]
    Forbidden(Rule),
    #[error("{message}")]
    Status { code: StatusCode, message: String },
    #[error("no answer from the API server: {0}")]
    Unreachable(String),
    #[error("cannot read the API server's answer: {0}")]
    Malformed(String),
    /// We chose not to send the request.
    #[error("{0}")]
    NotSent(String),
}

impl ApiError {
    pub fn status(code: StatusCode, message: &str) -> Self {
        Self::Status { code, message: line(message) }
    }

    pub fn unreachable(error: &(dyn Error + 'static)) -> Self {
        let cause = root_cause(error);
        cause.downcast_ref().cloned().unwrap_or_else(|| Self::no_answer(&cause.to_string()))
    }

    pub fn no_answer(why: &str) -> Self {
        Self::Unreachable(line(why))
    }

    pub fn not_sent(why: &str) -> Self {
        Self::NotSent(line(why))
    }

    pub fn timed_out() -> Self {
        Self::Unreachable("timed out".into())
    }

    pub fn not_protobuf() -> Self {
        Self::Malformed("it is neither Kubernetes protobuf nor JSON".into())
    }

    /// Whether the API server has judged the request, and would judge it the same way again.
    pub fn is_refusal(&self) -> bool {
        let codes =
            [StatusCode::BAD_REQUEST, StatusCode::FORBIDDEN, StatusCode::UNPROCESSABLE_ENTITY];
        matches!(self, Self::Forbidden(_)) || codes.into_iter().any(|code| self.is(code))
    }

    /// A 404 counts as a conflict: either way, the object is no longer the one that we decided from.
    pub fn is_conflict(&self) -> bool {
        self.is(StatusCode::CONFLICT) || self.is(StatusCode::NOT_FOUND)
    }

    pub fn is(&self, wanted: StatusCode) -> bool {
        matches!(self, Self::Status { code, .. } if *code == wanted)
    }

    /// Says whether the server surely did not carry the request out, or may have.
    pub fn rejection(&self) -> RequestError {
        let why = self.to_string().into();
        match self {
            Self::Forbidden(_) | Self::NotSent(_) => RequestError::Refused(why),
            Self::Status { code, .. }
                if code.is_client_error() && *code != StatusCode::REQUEST_TIMEOUT =>
            {
                RequestError::Refused(why)
            }
            Self::Status { .. } | Self::Unreachable(_) | Self::Malformed(_) => {
                RequestError::Unknown(why)
            }
        }
    }
}

impl From<prost::DecodeError> for ApiError {
    fn from(error: prost::DecodeError) -> Self {
        Self::Malformed(error.to_string())
    }
}

impl From<serde_json::Error> for ApiError {
    fn from(error: serde_json::Error) -> Self {
        Self::Malformed(line(&format!("it is not the JSON that was expected: {error}")))
    }
}

/// The innermost cause. The outer ones only name layers of the client.
pub fn root_cause<'a>(error: &'a (dyn Error + 'static)) -> &'a (dyn Error + 'static) {
    std::iter::successors(Some(error), |&error| error.source()).last().unwrap_or(error)
}

fn line(text: &str) -> String {
    printable(cut(text, LONGEST_MESSAGE)).into_owned()
}

pub fn if_found<T>(read: Result<T, ApiError>) -> Result<Option<T>, ApiError> {
    match read {
        Err(error) if error.is(StatusCode::NOT_FOUND) => Ok(None),
        read => read.map(Some),
    }
}

pub fn write_error(error: &ApiError) -> RequestError {
    if error.is_conflict() {
        tracing::debug!(%error, "A write met a conflict; reading the live object");
        return RequestError::Conflict(error.to_string().into());
    }
    error.rejection()
}
