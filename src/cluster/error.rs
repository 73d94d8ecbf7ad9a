//! How a request to the API server can fail.

use std::error::Error;

use http::StatusCode;

use super::request::Rule;
use super::wire;
use crate::decide::reconcile::effect::RequestError;
use crate::text::{cut, printable};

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
    /// We chose not to send it.
    #[error("{0}")]
    NotSent(String),
}

impl ApiError {
    const LONGEST_MESSAGE: usize = 1024;

    /// From the body of a failed response, which a proxy may have written instead.
    pub fn from_response(code: StatusCode, body: &[u8], rule: Rule) -> Self {
        let json_message = || {
            let status: serde_json::Value = serde_json::from_slice(body).ok()?;
            Some(status["message"].as_str()?.to_owned())
        };
        let message = wire::decode::<wire::Status>(body)
            .map(|status| status.message)
            .ok()
            .or_else(json_message)
            .unwrap_or_else(|| format!("{code} {}", String::from_utf8_lossy(body).trim()));
        // Admission, quota's above all, also answers 403. Only the authorizer words it this way.
        if code == StatusCode::FORBIDDEN
            && message.contains(&format!("cannot {} resource", rule.verb))
        {
            return Self::Forbidden(rule);
        }
        Self::status(code, &message)
    }

    pub fn status(code: StatusCode, message: &str) -> Self {
        Self::Status { code, message: printable(cut(message, Self::LONGEST_MESSAGE)).into_owned() }
    }

    /// Names the innermost cause: the outer ones only name layers of the client.
    pub fn unreachable(error: &(dyn Error + 'static)) -> Self {
        let cause =
            std::iter::successors(Some(error), |&error| error.source()).last().unwrap_or(error);
        Self::Unreachable(printable(&cause.to_string()).into_owned())
    }

    pub fn timed_out() -> Self {
        Self::Unreachable("timed out".into())
    }

    pub fn not_protobuf() -> Self {
        Self::Malformed("it is not Kubernetes protobuf".into())
    }

    pub fn is(&self, wanted: StatusCode) -> bool {
        matches!(self, Self::Status { code, .. } if *code == wanted)
    }

    /// What this says about whether the request was carried out.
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
