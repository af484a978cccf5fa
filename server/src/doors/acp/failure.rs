//! Why a request failed, until it is worded for its client.

use agent_client_protocol::{Error, ErrorCode};
use ekiden_schemas::{Code, Reader, Refusal};
use serde_json::json;

pub(super) type Result<T, E = Failure> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub(super) enum Failure {
    #[error(transparent)]
    Refused(#[from] Refusal),
    /// The agent's own error, or one that the protocol defines.
    #[error(transparent)]
    Protocol(#[from] Error),
}

impl Failure {
    /// A refusal becomes a JSON-RPC error with our own code as its data.
    pub(super) fn into_error(self, reader: Reader) -> Error {
        let refusal = match self {
            Self::Refused(refusal) => refusal,
            Self::Protocol(error) => return error,
        };
        let code = match refusal.code() {
            Code::Invalid => ErrorCode::INVALID_PARAMS,
            Code::NotFound => ErrorCode::RESOURCE_NOT_FOUND,
            Code::Forbidden | Code::Limit | Code::Conflict => ErrorCode::INVALID_REQUEST,
            _ => ErrorCode::INTERNAL_ERROR,
        };
        Error::new(code, refusal.words(reader)).data(json!({"code": refusal.code()}))
    }
}
