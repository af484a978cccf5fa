//! What every network door is given by the guard, and how it refuses over HTTP.

mod caller;
mod token_state;

use axum::{
    http::{StatusCode, header::CONTENT_TYPE},
    response::{IntoResponse, Response},
};
use ekiden_schemas::{Code, Reader, Refusal};

pub(super) use self::{caller::NetworkCaller, token_state::TokenState};
use crate::tools::Reply;

/// A refusal as an HTTP response, whose body is the reply object.
pub(super) fn refuse(refusal: Refusal, reader: Reader) -> Response {
    let status = match refusal.code() {
        Code::Invalid => StatusCode::BAD_REQUEST,
        Code::NotFound => StatusCode::NOT_FOUND,
        Code::Forbidden => StatusCode::FORBIDDEN,
        Code::Limit => StatusCode::TOO_MANY_REQUESTS,
        Code::Conflict | Code::Superseded | Code::GateFailed => StatusCode::CONFLICT,
        Code::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
        Code::Internal => StatusCode::INTERNAL_SERVER_ERROR,
    };
    (status, [(CONTENT_TYPE, "application/json")], Reply::from(refusal).into_json(reader)).into_response()
}
